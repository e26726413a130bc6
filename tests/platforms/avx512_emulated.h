// The AVX-512, VNNI and AMX intrinsics on a processor with only AVX2, for testing: SIMDe's, and those that
// SIMDe 0.7.4 lacks, a lane at a time.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>
#include <cstdlib>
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

// The matrix unit, for registers of 16 whole lines.
struct EmulatedUnit {
  char shapes[64], registers[8][16][64];

  void load(int to, const void* from, size_t stride) {
    for (size_t r = 0; r < 16; ++r)
      std::memcpy(registers[to][r], static_cast<const char*>(from) + r * stride, 64);
  }
  void store(int from, void* to, size_t stride) {
    for (size_t r = 0; r < 16; ++r) std::memcpy(static_cast<char*>(to) + r * stride, registers[from][r], 64);
  }
  template <class Sum, class X, class Weight, class Widen>
  void multiply(int to, int left, int right, Widen widen) {
    if (shapes[0] != 1 || shapes[16 + 2 * to] != 64 || shapes[48 + to] != 16) std::abort();
    constexpr int terms = 4 / sizeof(X);
    Sum sums[16][16];
    X x[16][16][terms];
    Weight weights[16][16][terms];
    std::memcpy(sums, registers[to], sizeof sums);
    std::memcpy(x, registers[left], sizeof x);
    std::memcpy(weights, registers[right], sizeof weights);
    for (int r = 0; r < 16; ++r)
      for (int line = 0; line < 16; ++line)
        for (int output = 0; output < 16; ++output)
          for (int i = 0; i < terms; ++i)
            sums[r][output] += widen(x[r][line][i]) * widen(weights[line][output][i]);
    std::memcpy(registers[to], sums, sizeof sums);
  }
  void dot_int8(int to, int left, int right) {
    multiply<int32_t, uint8_t, int8_t>(to, left, right, [](int32_t x) { return x; });
  }
  void dot_bfloat16(int to, int left, int right) {
    multiply<float, uint16_t, uint16_t>(to, left, right, [](uint32_t x) {
      float wide;
      x <<= 16;
      std::memcpy(&wide, &x, 4);
      return wide;
    });
  }
};
[[maybe_unused]] thread_local EmulatedUnit unit;

}  // namespace
}  // namespace regard

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbusd
#undef _tile_dpbf16ps
#define _tile_loadconfig(from) std::memcpy(unit.shapes, from, 64)
#define _tile_storeconfig(to) std::memcpy(to, unit.shapes, 64)
#define _tile_zero(to) std::memset(unit.registers[to], 0, sizeof unit.registers[to])
#define _tile_loadd unit.load
#define _tile_stream_loadd unit.load
#define _tile_stored unit.store
#define _tile_dpbusd unit.dot_int8
#define _tile_dpbf16ps unit.dot_bfloat16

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

// And it has this one only under its own name.
#undef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
