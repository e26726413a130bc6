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
  if (a.key_scores.data) {
    for (size_t j = 0; j < a.keys; ++j) x[j] += row(a.key_scores, head)[j];
  }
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

// Calls body(first head, Constant<count>, offset of their keys) for runs of heads that share their keys.
template <class Body>
REGARD_INLINE void for_each_sharing(const CachedAttention& a, Body body) {
  constexpr size_t most = lanes >= 16 ? 4 : 2;  // by the registers
  size_t offset = a.first_head / a.heads_per_key * a.head_width;
  size_t left = a.heads_per_key - a.first_head % a.heads_per_key;
  for (size_t h = a.first_head, count; h < a.last_head; h += count) {
    count = smaller(smaller(left, a.last_head - h), most);
    with_constant<most>(count, [&](auto heads) REGARD_INLINE_LAMBDA { body(h, heads, offset); });
    if ((left -= count) == 0) left = a.heads_per_key, offset += a.head_width;
  }
}

template <class T>
void attend_cached(const CachedAttention& task) {
  const CachedAttention a = task;  // a copy that no store can alias
  const size_t width = a.head_width;

  for (size_t first = 0; first < a.keys; first += cached_group) {
    for_each_sharing(a, [&](size_t head, auto heads, size_t offset) REGARD_INLINE_LAMBDA {
      constexpr size_t Heads = decltype(heads)::value;
      const Group<T> keys(a.entries + first, offset, width);
      Floats dots[Heads][cached_group];
      REGARD_UNROLLED (h, Heads)
        REGARD_UNROLLED (j, cached_group) dots[h][j] = zeros();
      for_each_vector(width, [&](size_t d, size_t n) REGARD_INLINE_LAMBDA {
        REGARD_UNROLLED (j, cached_group) {
          const Floats key = load(keys.parts[j] + d, n);
          REGARD_UNROLLED (h, Heads)
            dots[h][j] = mul_add(load(a.q + (head + h) * width + d, n), key, dots[h][j]);
        }
      });
      REGARD_UNROLLED (h, Heads) {
        float* scores = a.weights + (head + h) * a.weights_stride + first;
        store_sums(scores, dots[h][0], dots[h][1], dots[h][2], dots[h][3]);
      }
    });
  }

  for (size_t h = a.first_head; h < a.last_head; ++h) {
    if (a.keys > 0) softmax(a, h);
    std::memset(a.out + h * width, 0, width * sizeof(float));
  }

  for (size_t first = 0; first < a.keys; first += cached_group) {
    for_each_sharing(a, [&](size_t head, auto heads, size_t offset) REGARD_INLINE_LAMBDA {
      constexpr size_t Heads = decltype(heads)::value;
      const Group<T> values(a.entries + first, a.values_offset + offset, width);
      Floats weights[Heads][cached_group];
      REGARD_UNROLLED (h, Heads)
        REGARD_UNROLLED (j, cached_group)
          weights[h][j] = splat(a.weights[(head + h) * a.weights_stride + first + j]);
      for_each_vector(width, [&](size_t d, size_t n) REGARD_INLINE_LAMBDA {
        Floats value[cached_group];
        REGARD_UNROLLED (j, cached_group) value[j] = load(values.parts[j] + d, n);
        REGARD_UNROLLED (h, Heads) {
          float* out = a.out + (head + h) * width + d;
          Floats y = load(out, n);
          REGARD_UNROLLED (j, cached_group) y = mul_add(weights[h][j], value[j], y);
          store(out, y, n);
        }
      });
    });
  }
}

}  // namespace
}  // namespace regard
