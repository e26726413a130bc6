// Attention over whole sequences, a tile of keys at a time, with the running softmax of Milakov and
// Gimelshein (2018): the score matrix is never stored.
//
// Queries lie along the lanes, so the softmax needs no sum across lanes, and keys and values are read in
// place.
#pragma once

#include "functions.h"

namespace regard {
namespace {

constexpr size_t tile_keys = 48;

REGARD_INLINE float bias_at(const PositionBias& bias, size_t head, ptrdiff_t distance) {
  return row(bias.table, head)[bias.reach + larger(-bias.reach, smaller(distance, bias.reach))];
}

// For each i < count: finish(i, v, Σ_j a[i · a_across + j · a_along] · b[j][v]), with b [terms][Vectors].
template <size_t Vectors, class Finish>
REGARD_INLINE void outer_products(const float* a, size_t a_across, size_t a_along, const Floats* b,
                                  size_t count, size_t terms, Finish finish) {
  for (size_t first = 0; first < count; first += float_tile_rows) {
    with_constant<float_tile_rows>(count - first, [&](auto height) {
      constexpr size_t Height = decltype(height)::value;
      Floats sums[Height][Vectors];
      REGARD_UNROLLED (i, Height)
        REGARD_UNROLLED (v, Vectors) sums[i][v] = zeros();
      for (size_t j = 0; j < terms; ++j) {
        REGARD_UNROLLED (i, Height) {
          const Floats factor = splat(a[(first + i) * a_across + j * a_along]);
          REGARD_UNROLLED (v, Vectors) sums[i][v] = mul_add(factor, b[j * Vectors + v], sums[i][v]);
        }
      }
      REGARD_UNROLLED (i, Height)
        REGARD_UNROLLED (v, Vectors) finish(first + i, v, sums[i][v]);
    });
  }
}

template <size_t Vectors>
void attend_tile(const Attention& a, size_t first_query, size_t queries, float* scratch) {
  constexpr size_t width = Vectors * lanes;
  // Both transposed: [D][queries].
  Floats* const q = reinterpret_cast<Floats*>(scratch);
  Floats* const out = q + a.head_width * Vectors;
  std::memset(scratch, 0, 2 * a.head_width * width * sizeof(float));
  for (size_t i = 0; i < queries; ++i) {
    const float* query = row(a.q, first_query + i);
    for (size_t d = 0; d < a.head_width; ++d) scratch[d * width + i] = query[d] * a.scale;
  }

  // The running maximum starts finite, so a query that has seen no key yet gives zeros and no NaN.
  Floats most[Vectors], total[Vectors];
  for (size_t v = 0; v < Vectors; ++v) most[v] = splat(-3e38f), total[v] = zeros();

  const ptrdiff_t position = ptrdiff_t(first_query + a.keys) - ptrdiff_t(a.queries);
  const size_t visible = a.causal ? size_t(larger<ptrdiff_t>(0, position + ptrdiff_t(queries))) : a.keys;
  for (size_t first_key = 0; first_key < visible; first_key += tile_keys) {
    const size_t keys = smaller(tile_keys, visible - first_key);

    // Bias and causal mask depend on the distance alone, so one short run serves the whole tile.
    float by_distance[tile_keys + width];
    const ptrdiff_t least_distance = position - ptrdiff_t(first_key + keys - 1);
    for (size_t i = 0; i < keys + width; ++i) {
      const ptrdiff_t distance = least_distance + ptrdiff_t(i);
      by_distance[i] = a.causal && distance < 0 ? -INFINITY
                       : a.bias.table.data      ? bias_at(a.bias, 0, distance)
                                                : 0;
    }

    Floats weights[tile_keys * Vectors];
    outer_products<Vectors>(
        row(a.k, first_key), a.k.stride, 1, q, keys, a.head_width, [&](size_t j, size_t v, Floats score) {
          weights[j * Vectors + v] = score + load(by_distance + (keys - 1 - j) + v * lanes);
        });

    Floats shrink[Vectors];
    for (size_t v = 0; v < Vectors; ++v) {
      const Floats before = most[v];
      for (size_t j = 0; j < keys; ++j) most[v] = max(most[v], weights[j * Vectors + v]);
      shrink[v] = exp(before - most[v]);
      total[v] = total[v] * shrink[v];
      for (size_t j = 0; j < keys; ++j) {
        weights[j * Vectors + v] = exp(weights[j * Vectors + v] - most[v]);
        total[v] = total[v] + weights[j * Vectors + v];
      }
    }

    outer_products<Vectors>(row(a.v, first_key), 1, a.v.stride, weights, a.head_width, keys,
                            [&](size_t d, size_t v, Floats part) {
                              out[d * Vectors + v] = mul_add(out[d * Vectors + v], shrink[v], part);
                            });
  }

  // A total is at least 1, unless its query saw no key.
  float inverse[width];
  for (size_t v = 0; v < Vectors; ++v) store(inverse + v * lanes, splat(1.0f) / max(splat(1.0f), total[v]));
  const float* sums = scratch + a.head_width * width;
  for (size_t i = 0; i < queries; ++i) {
    float* result = row(a.out, first_query + i);
    for (size_t d = 0; d < a.head_width; ++d) result[d] = sums[d * width + i] * inverse[i];
  }
}

void attend(const Attention& a, size_t first_query, float* scratch) {
  const size_t end = smaller(a.queries, first_query + task_queries);
  for (size_t first = first_query; first < end; first += tile_vectors * lanes) {
    const size_t queries = smaller(end - first, tile_vectors * lanes);
    with_constant<tile_vectors>(ceil_div(queries, lanes), [&](auto vectors) {
      attend_tile<decltype(vectors)::value>(a, first, queries, scratch);
    });
  }
}

}  // namespace
}  // namespace regard
