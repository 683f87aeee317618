/* What Cython cannot spell: vector types, prefetching, CPU features and optional OpenMP calls. */
#ifndef CMF_PLATFORM_H
#define CMF_PLATFORM_H

/* A tile keeps 6 x TILE_VECTORS sums in registers: 12 where there are 16, and 24 where there are 32. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#else
#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#endif

#if defined(__GNUC__) || defined(__clang__)
typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
#define ZERO_FLOATS ((floats){0})
#define ZERO_DOUBLES ((doubles){0})
#define prefetch(address) __builtin_prefetch(address)
#else
typedef float floats;
typedef double doubles;
#define ZERO_FLOATS 0.0f
#define ZERO_DOUBLES 0.0
#define prefetch(address) ((void)0)
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define cpu_has(feature) __builtin_cpu_supports(feature)
#else
#define cpu_has(feature) 0
#endif
#define CPU_HAS_AVX2 (cpu_has("avx2") && cpu_has("fma"))
#define CPU_HAS_AVX512 (cpu_has("avx512f") && cpu_has("avx512vl") && cpu_has("avx512dq") && cpu_has("avx512bw"))

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#endif

#endif
