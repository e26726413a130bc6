// This CPU's fastest vector instructions for each type of product. limits.cpp adds AMX; SME is left out.
//
// Each of Float32, Bfloat16 and Int8 has a `step` that adds `products` products to a register of sums.
#pragma once

#if defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define VECTOR_REGISTER "+v"
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_REGISTER "+w"
#else
#error "The limits can be measured only with AVX2, AVX-512 or NEON"
#endif

// Makes the compiler forget what a register holds, so that it can neither share nor drop the work on it.
template <class Vector>
inline Vector& opaque(Vector& x) {
  asm volatile("" : VECTOR_REGISTER(x));
  return x;
}

#if defined(__x86_64__)

#if defined(__AVX512BW__)
#define SET "AVX-512"
#define FMA _mm512_fmadd_ps
using Floats = __m512;
using Ints = __m512i;
constexpr int registers = 32;
#else
#define SET "AVX2"
#define FMA _mm256_fmadd_ps
using Floats = __m256;
using Ints = __m256i;
constexpr int registers = 16;
#endif

struct Float32 {
  using Sum = Floats;
  static constexpr auto method = SET " FMA";
  static constexpr int products = sizeof(Sum) / 4;
  static Sum step(Sum sum, Ints& x) { return FMA(Floats(x), Floats(x), sum); }
};

#if defined(__AVX512BF16__)
struct Bfloat16 {
  using Sum = Floats;
  static constexpr auto method = "AVX-512 BF16 dot product";
  static constexpr int products = sizeof(Sum) / 2;
  static Sum step(Sum sum, Ints& x) { return _mm512_dpbf16_ps(sum, __m512bh(x), __m512bh(x)); }
};
#else
using Bfloat16 = Float32;
#endif

struct Int8 {
  using Sum = Ints;
#if defined(__AVX512VNNI__)
  static constexpr auto method = "AVX-512 VNNI";
  static constexpr int products = sizeof(Sum);
  static Sum step(Sum sum, Ints& x) { return _mm512_dpbusd_epi32(sum, x, x); }
#elif defined(__AVXVNNI__)
  static constexpr auto method = "AVX-VNNI";
  static constexpr int products = sizeof(Sum);
  static Sum step(Sum sum, Ints& x) { return _mm256_dpbusd_avx_epi32(sum, x, x); }
#else
  static constexpr auto method = SET " maddubs twice, add, madd, add";
  static constexpr int products = 2 * sizeof(Sum);
  static Sum step(Sum sum, Ints& x) {
    // In assembly, because GCC surrounds these intrinsics with register copies.
    Ints fours, pairs;
    asm volatile(
        "vpmaddubsw %3, %3, %1\n"
        "vpmaddubsw %3, %3, %2\n"
        "vpaddw %2, %1, %1\n"
        "vpmaddwd %3, %1, %1\n"
        "vpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(fours), "=&v"(pairs)
        : "v"(x));
    return sum;
  }
#endif
};

#else

using Floats = float32x4_t;
using Ints = int8x16_t;
constexpr int registers = 32;

struct Float32 {
  using Sum = Floats;
  static constexpr auto method = "NEON FMA";
  static constexpr int products = 4;
  static Sum step(Sum sum, Ints& x) { return vfmaq_f32(sum, Floats(x), Floats(x)); }
};

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
struct Bfloat16 {
  using Sum = Floats;
  static constexpr auto method = "NEON BFMMLA";
  static constexpr int products = 16;
  static Sum step(Sum sum, Ints& x) {
    return vbfmmlaq_f32(sum, vreinterpretq_bf16_s8(x), vreinterpretq_bf16_s8(x));
  }
};
#else
using Bfloat16 = Float32;
#endif

struct Int8 {
  using Sum = int32x4_t;
#if defined(__ARM_FEATURE_MATMUL_INT8)
  static constexpr auto method = "NEON SMMLA";
  static constexpr int products = 32;
  static Sum step(Sum sum, Ints& x) { return vmmlaq_s32(sum, x, x); }
#elif defined(__ARM_FEATURE_DOTPROD)
  static constexpr auto method = "NEON dot product";
  static constexpr int products = 16;
  static Sum step(Sum sum, Ints& x) { return vdotq_s32(sum, x, x); }
#else
  static constexpr auto method = "NEON widening multiply-adds";
  static constexpr int products = 32;
  static Sum step(Sum sum, Ints& x) {
    opaque(x);
    int16x8_t fours = vmlal_high_s8(vmull_s8(vget_low_s8(x), vget_low_s8(x)), x, x);
    fours = vmlal_high_s8(vmlal_s8(fours, vget_low_s8(x), vget_low_s8(x)), x, x);
    return vpadalq_s16(sum, fours);
  }
#endif
};

#endif
