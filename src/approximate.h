/* Logarithms, powers and 16-bit floats in plain arithmetic, which compilers vectorise. Stored rankers depend on them. */
#ifndef CMF_APPROXIMATE_H
#define CMF_APPROXIMATE_H
#include <stdint.h>
#include <string.h>

#include "platform.h"

static inline float float_of(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
static inline uint32_t bits_of(float x) { uint32_t bits; memcpy(&bits, &x, 4); return bits; }

/* bfloat16: the upper half of a float32. */
static inline float from_half(uint16_t half) { return float_of((uint32_t)half << 16); }
static inline uint16_t to_half(float x) { return (uint16_t)((bits_of(x) + 0x8000u) >> 16); }

/* sign(x) log2(1 + |x|), within 0.001. It is continuous and rises. */
static inline float signed_log2(float x)
{
    uint32_t sign = bits_of(x) & 0x80000000u, bits = bits_of(1.0f + float_of(bits_of(x) ^ sign));
    float m = float_of((bits & 0x007FFFFFu) | 0x3F800000u) - 1.0f;
    float size = (float)((int32_t)(bits >> 23) - 127) + m * (1.4228645f + m * (-0.5820851f + m * 0.1592206f));
    return float_of(bits_of(size) | sign);
}

/* 2^-x for x >= 0, within 0.001%, and zero past 60, short of the slow subnormal numbers. */
static inline float halved(float x)
{
    x = x < 61.0f ? x : 61.0f;
    int32_t whole = (int32_t)x;
    float f = x - (float)whole;
    float part = 1.0f + f * (-0.6930491f + f * (0.2394306f + f * (-0.0531865f + f * 0.0068050f)));
    return part * float_of((uint32_t)(whole < 60 ? 127 - whole : 0) << 23);
}

/* Compilers unroll a short loop before they try to vectorise it, and then fail to. These keep theirs whole. */
static inline void halve_all(float *x, int n)
{
#pragma omp simd
    for (int i = 0; i < n; i++) x[i] = halved(x[i]);
}

static inline void add_products(float *out, const float *a, const float *b, float weight, int n)
{
#pragma omp simd
    for (int i = 0; i < n; i++) out[i] += weight * a[i] * b[i];
}

/* Four rows of n: rates by step, offsets, and rates by each of two ages. */
static inline void decays_at(float *out, const float *rates, float steps, float age, float before, int n)
{
#pragma omp simd
    for (int i = 0; i < n; i++) {
        float distance = float_of(bits_of(steps - rates[n + i]) & 0x7FFFFFFFu);
        out[i] = halved(distance * rates[i] + age * rates[2 * n + i] + before * rates[3 * n + i]);
    }
}

static inline void decays_after(float *out, const float *rates, float age, int n)
{
#pragma omp simd
    for (int i = 0; i < n; i++) out[i] = halved(age * rates[i]);
}

/* Moves the events that stand at a tree's node to its children. */
static inline void pass_node(uint8_t *nodes, const uint8_t *bins, uint8_t node, uint8_t cut, int n)
{
#pragma omp simd
    for (int i = 0; i < n; i++) nodes[i] += (uint8_t)(node + (bins[i] > cut)) & (uint8_t)-(nodes[i] == node);
}

#if defined(__GNUC__) || defined(__clang__)
typedef float quartet __attribute__((vector_size(16), aligned(4), may_alias));
typedef uint32_t half_pairs __attribute__((vector_size(VECTOR_BYTES), aligned(2), may_alias));

/* Two vectors' worth of halves, as those at even and at odd places. An inner product does not mind the order. */
static inline floats even_halves(const uint16_t *x) { return (floats)(*(const half_pairs *)x << 16); }
static inline floats odd_halves(const uint16_t *x) { return (floats)(*(const half_pairs *)x & 0xFFFF0000u); }

static inline float sum_lanes(floats x)
{
    union { floats whole; quartet parts[VECTOR_BYTES / 16]; } split = {x};
    quartet sum = split.parts[0];
    for (int i = 1; i < VECTOR_BYTES / 16; i++) sum += split.parts[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

static inline floats where_above(floats x, floats floor, floats value) { return (floats)((half_pairs)(x > floor) & (half_pairs)value); }

static inline void add_quartet(float *out, const float *x, float weight) { *(quartet *)out += weight * *(const quartet *)x; }

static inline void from_four_halves(float *out, const uint16_t *x)
{
    typedef uint16_t halves __attribute__((vector_size(8), aligned(2), may_alias));
    typedef uint32_t words __attribute__((vector_size(16)));
    *(quartet *)out = (quartet)(__builtin_convertvector(*(const halves *)x, words) << 16);
}

#define publish_writes() __atomic_thread_fence(__ATOMIC_RELEASE)
#else
#include <intrin.h>
static inline floats even_halves(const uint16_t *x) { return from_half(x[0]); }
static inline floats odd_halves(const uint16_t *x) { return from_half(x[1]); }
static inline float sum_lanes(floats x) { return x; }
static inline floats where_above(floats x, floats floor, floats value) { return x > floor ? value : 0; }
static inline void add_quartet(float *out, const float *x, float weight) { for (int i = 0; i < 4; i++) out[i] += weight * x[i]; }
static inline void from_four_halves(float *out, const uint16_t *x) { for (int i = 0; i < 4; i++) out[i] = from_half(x[i]); }
#define publish_writes() _WriteBarrier()
#endif

#endif
