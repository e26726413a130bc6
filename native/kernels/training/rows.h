// What training does along rows: dropout, the gradients of norms, and cross-entropy.
#pragma once

#include "../draws.h"
#include "../functions.h"

namespace regard {
namespace {

// The rows must lie in one tile of keys.
void add_dropped(const Dropout& dropout, const float* x, const float* addend, Span rows, size_t width,
                 float* out) {
  const Floats gain = splat(dropout.gain);
  for (size_t first = 0; first < width; first += panel_queries) {
    const Range columns{first, smaller(width, first + panel_queries)};
    Draws draws(dropout, columns);
    draws.start({rows.first, rows.end});
    for (size_t i = rows.first; i < rows.end; ++i) {
      const size_t start = i * width + first;
      for_each_vector(columns.size(), [&](size_t j, size_t n) REGARD_INLINE_LAMBDA {
        Floats y = load(x + start + j, n) * gain;
        if (draws.any()) y = zero_where(draws.dropped(i, j), y);
        store(out + start + j, addend ? y + load(addend + start + j, n) : y, n);
      });
    }
  }
}

// Where u is the normalised row, r its scale and h = g · weight: dx = r (h - mean(h) - u · mean(h u)).
void norm_backward(const NormGradients& n, Span rows, float* weight_gradient, float* bias_gradient) {
  const size_t width = n.width;
  const float *const weight = n.weight, share = 1.0f / float(width);
  std::memset(weight_gradient, 0, width * sizeof(float));
  std::memset(bias_gradient, 0, width * sizeof(float));
  for (size_t r = rows.first; r < rows.end; ++r) {
    const float *x = n.x + r * width, *g = n.out_gradient + r * width;
    Floats total = zeros();
    if (n.center) for_each_vector(width, [&](size_t i, size_t count) { total = total + load(x + i, count); });
    float means[lanes];
    store(means, splat(n.center ? sum(total) * share : 0));

    Floats squares = zeros(), hs = zeros(), products = zeros();
    for_each_vector(width, [&](size_t i, size_t count) REGARD_INLINE_LAMBDA {
      const Floats deviation = load(x + i, count) - load(means, count);
      const Floats h = load(g + i, count) * load(weight + i, count);
      squares = mul_add(deviation, deviation, squares);
      hs = hs + h;
      products = mul_add(h, deviation, products);
    });
    float sums[4];
    store_sums(sums, squares, hs, products, zeros());
    const float inverse = 1.0f / sqrtf(sums[0] * share + n.eps);
    const Floats scale = splat(inverse), mean_h = splat(n.center ? sums[1] * share : 0);
    const Floats mean_hu = splat(sums[2] * share * inverse);

    float* dx = n.x_gradient + r * width;
    for_each_vector(width, [&](size_t i, size_t count) REGARD_INLINE_LAMBDA {
      const Floats u = (load(x + i, count) - load(means)) * scale, own = load(g + i, count);
      store(dx + i, (own * load(weight + i, count) - mean_h - u * mean_hu) * scale, count);
      store(weight_gradient + i, mul_add(own, u, load(weight_gradient + i, count)), count);
      store(bias_gradient + i, own + load(bias_gradient + i, count), count);
    });
  }
}

void cross_entropy(float* x, size_t count, size_t target, float smoothing, float* losses) {
  // The last, partial vector, with weightless logits in its other lanes.
  const size_t whole = count / lanes * lanes;
  float tail[lanes];
  store(tail, splat(-INFINITY));
  std::memcpy(tail, x + whole, (count - whole) * sizeof(float));

  Floats most = load(tail), logits = load(x + whole, count - whole);
  for (size_t i = 0; i < whole; i += lanes) most = max(most, load(x + i)), logits = logits + load(x + i);
  const float top = largest(most), chosen = x[target];

  // Summing in runs keeps a vocabulary of tiny terms from being rounded away beside the largest.
  constexpr size_t run = 1024;
  const Floats last = exp_of_negative(load(tail) - splat(top));
  store(x + whole, last, count - whole);
  float total = sum(last);
  for (size_t first = 0; first < whole; first += run) {
    Floats part = zeros();
    for (size_t i = first; i < smaller(whole, first + run); i += lanes) {
      const Floats weight = exp_of_negative(load(x + i) - splat(top));
      store(x + i, weight);
      part = part + weight;
    }
    total += sum(part);
  }

  const Floats inverse = splat(1.0f / total), floor = splat(-smoothing / float(count));
  for_each_vector(count,
                  [&](size_t i, size_t n) { store(x + i, mul_add(load(x + i, n), inverse, floor), n); });
  x[target] -= 1 - smoothing;
  losses[1] = logf(total) + (top - chosen);
  losses[0] = smoothing > 0 ? losses[1] + smoothing * (chosen - sum(logits) / float(count)) : losses[1];
}

}  // namespace
}  // namespace regard
