// Attention a tile of keys at a time, with the running softmax of Milakov and Gimelshein (2018): the score
// matrix is never stored.
//
// Scores are held as [key][query]. With the queries along the lanes, the softmax needs no sum across lanes.
#pragma once

#include "../draws.h"
#include "../functions.h"
#include "masks.h"
#include "products.h"

namespace regard {
namespace {

class Forward {
 public:
  Forward(const Attention& a, Range queries, Arena scratch)
      : a_(a),
        queries_(queries),
        masks_(a, queries),
        draws_(a.dropout, queries),
        q_(a, a.q, queries.first, queries.size(), a.head_width, a.scale, scratch),
        sums_(scratch.take_rows(panel_queries, a.value_width)),
        tile_(a, Columns::of_values, scratch) {}

  // With SkipZeros, a value whose weight is zero is not even multiplied.
  template <bool SkipZeros>
  void accumulate(const Upcoming& upcoming) {
    const size_t count = queries_.size(), step = masks_.strip_size();
    std::memset(sums_.data, 0, count * sums_.stride * sizeof(float));
    // The running maximum starts finite, so a query that has seen no key yet gives zeros and no NaN.
    for (size_t i = 0; i < count; i += lanes) store(most_ + i, splat(-FLT_MAX)), store(total_ + i, zeros());

    for_each_tile(masks_.keys(), 0, 1, [&](Range tile, Range next) {
      lookahead_.start(a_, nullptr, masks_, count, tile, next, upcoming, a_.head_width + a_.value_width);
      draws_.start(tile);
      for (size_t first = 0; first < count; first += step) {
        const Range strip{first, smaller(count, first + step)}, keys = masks_.prepare(strip, tile);
        if (keys.empty()) continue;
        tile_.read(tile);
        const Rows<float> scores{scores_, round_up(strip.size(), lanes)};
        q_.dot(strip.first, strip.size(), tile_.keys(keys), keys.size(), scores, lookahead_);
        masks_.apply(strip, keys, scores);
        const Factors weights = weigh(strip, keys, scores.stride);
        const Rows<float> sums = from(sums_, first);
        const Product product{sums, weights, tile_.values(keys), strip.size(), keys.size(), a_.value_width};
        shrink_and_add<SkipZeros>(product, shrink_, lookahead_);
      }
    });
  }

  // Returns whether all that it wrote is finite.
  bool write(const AttentionOutput& out, Softmax* softmax) {
    // A total is at least 1, unless its query saw no key.
    for (size_t i = 0; i < queries_.size(); i += lanes)
      store(total_ + i, splat(1.0f) / max(splat(1.0f), load(total_ + i)));

    const size_t width = a_.value_width;
    Floats nan_if_not_finite = zeros();
    for (size_t i = 0; i < queries_.size(); ++i) {
      if (softmax) softmax[queries_.first + i] = {most_[i], total_[i]};
      float* sums = row(sums_, i);
      float* result = out.float32.data ? row(out.float32, queries_.first + i) : sums;
      const Floats factor = splat(total_[i] * a_.dropout.gain);
      Floats row_sum = zeros();
      for_each_vector(width, [&](size_t d, size_t n) {
        // Adding zero makes -0 into +0, a sign that hidden values could otherwise decide.
        const Floats y = mul_add(load(sums + d), factor, zeros());
        row_sum = row_sum + y;
        store(result + d, y, n);
      });
      nan_if_not_finite = nan_if_not_finite + (row_sum - row_sum);
      if (out.bfloat16.data) to_bfloat16(sums, width, row(out.bfloat16, queries_.first + i));
    }
    return sum(nan_if_not_finite) == 0;
  }

 private:
  // Turns scores into weights relative to the greatest score so far, and says how far the older ones shrink.
  Factors weigh(Range strip, Range keys, size_t stride) {
    if (a_.queries == 1 && !draws_.any()) {
      weigh_alone(keys.size());
      return {scores_, 1, 1};
    }
    with_constant<tile_vectors>(stride / lanes, [&](auto vectors) {
      constexpr size_t Vectors = decltype(vectors)::value;
      draws_.any() ? weigh_strip<Vectors, true>(strip, keys) : weigh_strip<Vectors, false>(strip, keys);
    });
    return {scores_, 1, stride};
  }

  // One query would fill one lane, so its keys take the lanes.
  void weigh_alone(size_t count) {
    for (size_t j = 1; j < count; ++j) scores_[j] = scores_[j * lanes];
    store(scores_ + count, hidden());
    Floats most = splat(most_[0]), total = zeros();
    for (size_t j = 0; j < count; j += lanes) most = max(most, load(scores_ + j));
    most = splat(largest(most));
    for (size_t j = 0; j < count; j += lanes) {
      const Floats weight = exp_of_negative(load(scores_ + j) - most);
      total = total + weight;
      store(scores_ + j, weight);
    }
    rescale(0, 0, most, splat(sum(total)));
  }

  template <size_t Vectors, bool Drops>
  REGARD_OUTLINE void weigh_strip(Range strip, Range keys) {
    const size_t count = keys.size();
    Floats most[Vectors], total[Vectors];
    REGARD_UNROLLED (v, Vectors) most[v] = load(most_ + strip.first + v * lanes), total[v] = zeros();
    for (size_t j = 0; j < count; ++j)
      REGARD_UNROLLED (v, Vectors) most[v] = max(most[v], load(scores_ + (j * Vectors + v) * lanes));
    for (size_t j = 0; j < count; ++j) {
      REGARD_UNROLLED (v, Vectors) {
        float* p = scores_ + (j * Vectors + v) * lanes;
        const Floats weight = exp_of_negative(load(p) - most[v]);
        total[v] = total[v] + weight;
        store(p,
              Drops ? zero_where(draws_.dropped(keys.first + j, strip.first + v * lanes), weight) : weight);
      }
    }
    REGARD_UNROLLED (v, Vectors) rescale(strip.first, v * lanes, most[v], total[v]);
  }

  REGARD_INLINE void rescale(size_t strip, size_t i, Floats most, Floats total) {
    const Floats shrink = exp_of_negative(load(most_ + strip + i) - most);
    store(shrink_ + i, shrink);
    store(most_ + strip + i, most);
    store(total_ + strip + i, mul_add(load(total_ + strip + i), shrink, total));
  }

  const Attention& a_;
  const Range queries_;
  Masks masks_;
  Draws draws_;
  const Probes q_;
  const Rows<float> sums_;
  KeyTile tile_;
  Lookahead lookahead_;
  alignas(line_bytes) float most_[panel_queries], total_[panel_queries], shrink_[strip_queries];
  alignas(line_bytes) float scores_[tile_keys * strip_queries];
};

void attend(const Attention& a, size_t panel, const AttentionOutput& out, Softmax* softmax,
            const Upcoming& upcoming, float* scratch) {
  Forward forward(a, panel_of(a, panel), {scratch});
  forward.accumulate<false>(upcoming);
  if (forward.write(out, softmax)) return;
  // Perhaps a hidden value is NaN or infinite. The slow way ignores those, and gives the same bits otherwise.
  forward.accumulate<true>({});
  forward.write(out, softmax);
}

}  // namespace
}  // namespace regard
