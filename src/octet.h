/* Eight floats as one value, whatever the vector width: the unit of the models' short dense rows. */
#ifndef CMF_OCTET_H
#define CMF_OCTET_H
#include <stddef.h>

#if defined(__GNUC__) || defined(__clang__)
typedef float octet __attribute__((vector_size(32), aligned(4), may_alias));
#define OCTET_LANES 8
#else
typedef float octet;
#define OCTET_LANES 1
#endif

static inline void add_octet(float *target, const float *source, float weight) {
    for (int i = 0; i < 8 / OCTET_LANES; i++) ((octet *)target)[i] += weight * ((const octet *)source)[i];
}

static inline float dot_octets(const float *a, const float *b, ptrdiff_t n_octets) {
    octet sums = *(const octet *)a * *(const octet *)b;
    for (ptrdiff_t i = 1; i < n_octets * (8 / OCTET_LANES); i++) sums += ((const octet *)a)[i] * ((const octet *)b)[i];
#if OCTET_LANES == 8
    typedef float quartet __attribute__((vector_size(16)));
    quartet half = (quartet){sums[0], sums[1], sums[2], sums[3]} + (quartet){sums[4], sums[5], sums[6], sums[7]};
    return (half[0] + half[2]) + (half[1] + half[3]);
#else
    return sums;
#endif
}

#endif
