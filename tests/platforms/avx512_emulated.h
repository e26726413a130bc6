// The AVX-512 and VNNI intrinsics on a processor with only AVX2, for testing: SIMDe's, and those that SIMDe
// 0.7.4 lacks, a lane at a time.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>
#include <cstring>

namespace regard {
namespace {

template <class To, class From, class Vector>
simde__m512i convert_lanes(Vector a) {
  From from[16];
  To to[16];
  static_assert(sizeof from == sizeof a && sizeof to == 64);
  std::memcpy(from, &a, sizeof a);
  for (int i = 0; i < 16; ++i) to[i] = static_cast<To>(from[i]);
  return simde_mm512_loadu_si512(to);
}

// Folds the upper half onto the lower until one lane is left.
inline float reduce_max(simde__m512 a) {
  float x[16];
  simde_mm512_storeu_ps(x, a);
  for (int half = 8; half > 0; half /= 2)
    for (int i = 0; i < half; ++i) x[i] = x[i] > x[i + half] ? x[i] : x[i + half];
  return x[0];
}

inline simde__m512i round_to_bfloat16s(simde__m512 high, simde__m512 low) {
  uint32_t from[32];
  uint16_t to[32];
  std::memcpy(from, &low, sizeof low);
  std::memcpy(from + 16, &high, sizeof high);
  for (int i = 0; i < 32; ++i) {
    const bool nan = (from[i] & 0x7FFFFFFF) > 0x7F800000;
    to[i] = static_cast<uint16_t>(nan ? 0x7FC0 : (from[i] + 0x7FFF + (from[i] >> 16 & 1)) >> 16);
  }
  return simde_mm512_loadu_si512(to);
}

}  // namespace
}  // namespace regard

#ifndef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps(a) simde_mm512_castsi512_ps(convert_lanes<float, int32_t>(a))
#endif
#ifndef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(a) convert_lanes<int32_t, uint16_t>(a)
#endif
#ifndef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(a) convert_lanes<int32_t, uint8_t>(a)
#endif
#ifndef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(a) convert_lanes<int32_t, int8_t>(a)
#endif
#ifndef _mm512_cvtne2ps_pbh
#define _mm512_cvtne2ps_pbh(high, low) round_to_bfloat16s(high, low)
#endif
#ifndef _mm512_reduce_max_ps
#define _mm512_reduce_max_ps(a) reduce_max(a)
#endif

// AVX-VNNI is the same operation as AVX-512's on 256 bits, in a shorter encoding.
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

// SIMDe 0.7.4 gives this name the wrong number of arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
