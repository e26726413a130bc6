// Attention of one new token over a key/value cache.
//
// The entries lie anywhere in the cache, which is what lets beams share them. Each is read from end to end,
// four entries at a time, while the next four are fetched.
#pragma once

#include "../functions.h"

namespace regard {
namespace {

static_assert(cached_group == 4, "store_sums takes four vectors");

REGARD_INLINE float bias_at(const PositionBias& bias, size_t head, ptrdiff_t distance) {
  return row(bias.table, head)[bias.reach + smaller(distance, bias.reach)];
}

// One head's part of four entries.
template <class T>
struct Group {
  const T* parts[cached_group];

  REGARD_INLINE Group(const void* const* entries, size_t offset, size_t width) {
    REGARD_UNROLLED (j, cached_group) {
      parts[j] = static_cast<const T*>(entries[j]) + offset;
      const T* next = static_cast<const T*>(entries[cached_group + j]) + offset;
      for (size_t d = 0; d < width; d += line_bytes / sizeof(T))
        prefetch(reinterpret_cast<uintptr_t>(next + d));
    }
  }
};

// Turns one head's scores into its weights, and the rest of their last vector into zeros.
REGARD_INLINE void softmax(const CachedAttention& a, size_t head) {
  float* x = a.weights + head * a.weights_stride;
  for (size_t j = 0; j < a.keys; ++j) x[j] *= a.scale;
  if (a.bias.table.data) {
    for (size_t j = 0; j < a.keys; ++j) x[j] += bias_at(a.bias, head, ptrdiff_t(a.keys - 1 - j));
  }
  for (size_t j = a.keys; j < a.weights_stride; ++j) x[j] = -INFINITY;

  Floats most = splat(-3e38f), total = zeros();
  for (size_t j = 0; j < a.keys; j += lanes) most = max(most, load(x + j));
  most = splat(largest(most));
  for (size_t j = 0; j < a.keys; j += lanes) {
    const Floats weight = exp(load(x + j) - most);
    store(x + j, weight);
    total = total + weight;
  }
  const Floats inverse = splat(1.0f / larger(1.0f, sum(total)));
  for (size_t j = 0; j < a.keys; j += lanes) store(x + j, load(x + j) * inverse);
}

template <class T>
void attend_cached(const CachedAttention& task) {
  const CachedAttention a = task;  // a copy that no store can alias
  const size_t width = a.head_width;

  for (size_t first = 0; first < a.keys; first += cached_group) {
    for (size_t h = a.first_head; h < a.last_head; ++h) {
      const Group<T> keys(a.entries + first, h * width, width);
      Floats dots[cached_group] = {zeros(), zeros(), zeros(), zeros()};
      for_each_vector(width, [&](size_t d, size_t n) {
        const Floats q = load(a.q + h * width + d, n);
        REGARD_UNROLLED (j, cached_group) dots[j] = mul_add(q, load(keys.parts[j] + d, n), dots[j]);
      });
      store_sums(a.weights + h * a.weights_stride + first, dots[0], dots[1], dots[2], dots[3]);
    }
  }

  for (size_t h = a.first_head; h < a.last_head; ++h) {
    if (a.keys > 0) softmax(a, h);
    std::memset(a.out + h * width, 0, width * sizeof(float));
  }

  for (size_t first = 0; first < a.keys; first += cached_group) {
    for (size_t h = a.first_head; h < a.last_head; ++h) {
      const Group<T> values(a.entries + first, (a.heads + h) * width, width);
      const float* w = a.weights + h * a.weights_stride + first;
      const Floats weights[cached_group] = {splat(w[0]), splat(w[1]), splat(w[2]), splat(w[3])};
      float* out = a.out + h * width;
      for_each_vector(width, [&](size_t d, size_t n) {
        Floats y = load(out + d, n);
        REGARD_UNROLLED (j, cached_group) y = mul_add(weights[j], load(values.parts[j] + d, n), y);
        store(out + d, y, n);
      });
    }
  }
}

}  // namespace
}  // namespace regard
