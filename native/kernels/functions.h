// The exponential and the activations, on vectors.
#pragma once

#include "vector.h"

namespace regard {
namespace {

// 2^r for |r| <= 1/2.
REGARD_INLINE Floats exp2_of_fraction(Floats r) {
  Floats p = splat(0.00132647269f);
  p = mul_add(p, r, splat(0.00967151266f));
  p = mul_add(p, r, splat(0.0555073374f));
  p = mul_add(p, r, splat(0.240222421f));
  p = mul_add(p, r, splat(0.693146978f));
  return mul_add(p, r, splat(1.0f));
}

// e^x = 2^n · 2^r with |r| <= 1/2. The relative error is below 2e-7 + 1e-7 |x|; under -88 it is exactly zero,
// which masks rely on.
REGARD_INLINE Floats exp(Floats x) {
  const Floats power = min(splat(127.0f), max(splat(-127.0f), x * splat(1.44269504f)));
  const Floats biased = power + splat(rounder + 127.0f);
  const Floats r = power - (biased - splat(rounder + 127.0f));
  return exp2_of_fraction(r) * as_floats(shift_left<23>(as_ints(biased)));
}

// e^x for x <= 0, as a softmax needs it. Under -60 it is zero: such a weight changes no sum, but its products
// could be subnormal, which some processors handle a hundred times more slowly.
REGARD_INLINE Floats exp_of_negative(Floats x) {
  const Floats power = x * splat(1.44269504f);
  const Floats biased = power + splat(rounder + 127.0f);
  const Floats r = power - (biased - splat(rounder + 127.0f));
  const Floats scale = as_floats(shift_left<23>(as_ints(biased)));
  return zero_where(less(x, splat(-60.0f)), exp2_of_fraction(r) * scale);
}

// x · σ(y)
REGARD_INLINE Floats times_sigmoid(Floats x, Floats y) { return x / (splat(1.0f) + exp(zeros() - y)); }

// x Φ(x) = max(x, 0) - |x| Φ(-|x|), with the tail from Abramowitz and Stegun 7.1.26 (error below 1.5e-7).
REGARD_INLINE Floats gelu(Floats x) {
  const Floats t = splat(1.0f) / mul_add(abs(x), splat(0.3275911f * 0.70710678f), splat(1.0f));
  Floats p = splat(1.061405429f);
  p = mul_add(p, t, splat(-1.453152027f));
  p = mul_add(p, t, splat(1.421413741f));
  p = mul_add(p, t, splat(-0.284496736f));
  p = mul_add(p, t, splat(0.254829592f));
  const Floats tail = splat(0.5f) * p * t * exp(splat(-0.5f) * x * x);
  return max(zeros(), x) - abs(x) * tail;
}

template <Activation Kind>
REGARD_INLINE Floats activate(Floats x) {
  if constexpr (Kind == Activation::relu) return max(zeros(), x);
  if constexpr (Kind == Activation::gelu) return gelu(x);
  // (1 + tanh z) / 2 = σ(2z), with z = √(2/π) (x + 0.044715 x³)
  if constexpr (Kind == Activation::gelu_tanh)
    return times_sigmoid(x, x * mul_add(x * x, splat(0.0713548163f), splat(1.59576912f)));
  if constexpr (Kind == Activation::silu) return times_sigmoid(x, x);
  if constexpr (Kind == Activation::gelu_sigmoid) return times_sigmoid(x, x * splat(1.702f));
  return x;
}

}  // namespace
}  // namespace regard
