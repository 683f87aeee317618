from libc.stdint cimport uint8_t, uint16_t, uint32_t

from simd cimport floats

cdef extern from "approximate.h" nogil:
    float float_of(uint32_t bits)
    uint32_t bits_of(float x)
    float from_half(uint16_t half)
    uint16_t to_half(float x)
    float signed_log2(float x)
    float halved(float x)
    floats even_halves(const uint16_t* x)
    floats odd_halves(const uint16_t* x)
    float sum_lanes(floats x)
    floats where_above(floats x, floats floor, floats value)
    void halve_all(float* x, int n)
    void add_products(float* out, const float* a, const float* b, float weight, int n)
    void decays_at(float* out, const float* rates, float steps, float age, float before, int n)
    void decays_after(float* out, const float* rates, float age, int n)
    void pass_node(uint8_t* nodes, const uint8_t* bins, uint8_t node, uint8_t cut, int n)
    void add_quartet(float* out, const float* x, float weight)
    void from_four_halves(float* out, const uint16_t* x)
    void publish_writes()
