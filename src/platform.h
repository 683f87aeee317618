/* What Cython cannot spell: vector types, prefetching, CPU features and optional OpenMP calls. */
#ifndef CMF_PLATFORM_H
#define CMF_PLATFORM_H

/* A tile keeps 6 x TILE_VECTORS sums in registers: 12 where there are 16, and 24 where there are 32. */
#if defined(__AVX512F__) || defined(CMF_WIDEST_VECTORS) /* the latter tests AVX-512's sizes on any CPU */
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

#if defined(__x86_64__) && (defined(__GNUC__) || defined(__clang__))
#include <cpuid.h>

/* Whether the CPU has these bits of leaf 7, and the system saves these registers when it switches threads.
   __builtin_cpu_supports would do, but clang-cl does not link the library that it needs. */
static inline int cpu_runs(unsigned features, unsigned registers)
{
    unsigned a, b, c, d, basics = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics)
        return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & registers) == registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}

#define CPU_HAS_AVX2 cpu_runs(bit_AVX2, 0x06)
#define CPU_HAS_AVX512 cpu_runs(bit_AVX2 | bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW, 0xe6)
#else
#define CPU_HAS_AVX2 0
#define CPU_HAS_AVX512 0
#endif

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#endif

#endif
