// The matrix products of attention, all on one register tile.
#pragma once

#include "tiles.h"

namespace regard {
namespace {

// The left matrix of a product, read a number at a time, so that it can be transposed for nothing.
struct Factors {
  const float* data;
  size_t across, along;  // to the next row, and to the next term
};

// finish(i, column, Σ_t a[i][t] · b[t][column...]) for a tile. With SkipZeros, 0 · NaN is 0.
template <size_t Height, size_t Vectors, bool SkipZeros, class Finish>
REGARD_INLINE void multiply_tile(Factors a, Rows<const float> b, size_t first_row, size_t first_column,
                                 size_t terms, Finish finish) {
  Floats sums[Height][Vectors];
  REGARD_UNROLLED (i, Height)
    REGARD_UNROLLED (v, Vectors) sums[i][v] = zeros();
  const float* factors = a.data + first_row * a.across;
  for (size_t t = 0; t < terms; ++t) {
    Floats right[Vectors];
    REGARD_UNROLLED (v, Vectors) right[v] = load(row(b, t) + first_column + v * lanes);
    REGARD_UNROLLED (i, Height) {
      const float factor = factors[i * a.across + t * a.along];
      if (SkipZeros && factor == 0) continue;
      REGARD_UNROLLED (v, Vectors) sums[i][v] = mul_add(splat(factor), right[v], sums[i][v]);
    }
  }
  REGARD_UNROLLED (i, Height)
    REGARD_UNROLLED (v, Vectors) finish(first_row + i, first_column + v * lanes, sums[i][v]);
}

// a [rows][terms] times b [terms][columns], whose rows are whole vectors. The tiles' size changes no bit.
template <size_t Height, size_t Vectors, bool SkipZeros = false, class Finish>
REGARD_INLINE void multiply(Factors a, Rows<const float> b, size_t rows, size_t terms, size_t columns,
                            Finish finish) {
  for (size_t column = 0; column < columns; column += Vectors * lanes) {
    with_constant<Vectors>(ceil_div(columns - column, lanes), [&](auto vectors) REGARD_INLINE_LAMBDA {
      for (size_t first = 0; first < rows;) {
        // The last two tiles share their rows: a low one has too few sums to keep the multipliers busy.
        const size_t left = rows - first;
        const size_t count = left <= Height ? left : smaller(Height, (left + 1) / 2);
        with_constant<Height>(count, [&](auto height) REGARD_INLINE_LAMBDA {
          multiply_tile<decltype(height)::value, decltype(vectors)::value, SkipZeros>(a, b, first, column,
                                                                                      terms, finish);
        });
        first += count;
      }
    });
  }
}

// out = out · shrink + a b, with a factor for each row and whole vectors in `out`.
template <bool SkipZeros>
REGARD_OUTLINE void shrink_and_add(Rows<float> out, const float* shrink, Rows<const float> a_transposed,
                                   Rows<const float> b, size_t rows, size_t terms, size_t columns) {
  const Factors a{a_transposed.data, 1, a_transposed.stride};
  const auto finish = [=](size_t i, size_t column, Floats sum) REGARD_INLINE_LAMBDA {
    float* p = row(out, i) + column;
    store(p, mul_add(load(p), splat(shrink[i]), sum));
  };
  if (SkipZeros || rows == 1) return multiply<1, 8, SkipZeros>(a, b, rows, terms, columns, finish);
  multiply<float_tile_rows, tile_vectors>(a, b, rows, terms, columns, finish);
}

// out += scale · a b
REGARD_OUTLINE void add_product(Rows<float> out, float scale, Factors a, Rows<const float> b, size_t rows,
                                size_t terms, size_t columns) {
  const size_t whole = columns / lanes * lanes;
  multiply<float_tile_rows, tile_vectors>(a, b, rows, terms, whole,
                                          [=](size_t i, size_t column, Floats sum) REGARD_INLINE_LAMBDA {
                                            float* p = row(out, i) + column;
                                            store(p, mul_add(sum, splat(scale), load(p)));
                                          });
  const size_t rest = columns - whole;
  multiply<float_tile_rows, 1>(a, from(b, 0, whole), rows, terms, rest, [=](size_t i, size_t, Floats sum) {
    float* p = row(out, i) + whole;
    store(p, mul_add(sum, splat(scale), load(p, rest)), rest);
  });
}

// A panel's queries, or its output's gradient, laid out for dot products with many keys or values.
class Probes {
 public:
  Probes(const Attention& a, const Strided& x, size_t first, size_t count, size_t width, float scale,
         Arena& scratch)
      : data_(scratch.take(panel_queries * round_up(width, lanes))),
        width_(width),
        few_(a.queries <= lanes / 2) {
    if (few_) {
      copy_rows(x, first, count, width, scale, {data_, round_up(width, lanes)});
      return;
    }
    for (size_t strip = 0; strip < count; strip += strip_queries) {
      float* transposed = data_ + strip * width;
      read_columns(x, first + strip, smaller(strip_queries, count - strip), 0, width,
                   [=](size_t d, size_t i, Floats column) REGARD_INLINE_LAMBDA {
                     store(transposed + d * strip_queries + i, column * splat(scale));
                   });
    }
  }

  // out[j][i] = others[j] · probe[strip + i], in whole vectors.
  REGARD_OUTLINE void dot(size_t strip, size_t probes, Rows<const float> others, size_t count,
                          Rows<float> out) const {
    if (few_) return dot_each(probes, others, count, out);
    multiply<float_tile_rows, tile_vectors>(
        {others.data, others.stride, 1}, {data_ + strip * width_, strip_queries}, count, width_, probes,
        [=](size_t j, size_t i, Floats sum) REGARD_INLINE_LAMBDA { store(row(out, j) + i, sum); });
  }

 private:
  // So few probes would leave most lanes idle, so the width lies along the lanes instead.
  void dot_each(size_t probes, Rows<const float> others, size_t count, Rows<float> out) const {
    const size_t width = round_up(width_, lanes);
    for (size_t first = 0; first < count; first += 4) {
      const float* four[4];
      REGARD_UNROLLED (j, 4) four[j] = row(others, smaller(first + j, count - 1));
      for (size_t i = 0; i < probes; ++i) {
        Floats sums[4] = {zeros(), zeros(), zeros(), zeros()};
        for (size_t d = 0; d < width; d += lanes) {
          const Floats probe = load(data_ + i * width + d);
          REGARD_UNROLLED (j, 4) sums[j] = mul_add(probe, load(four[j] + d), sums[j]);
        }
        float dots[4];
        store_sums(dots, sums[0], sums[1], sums[2], sums[3]);
        REGARD_UNROLLED (j, 4) {
          if (first + j >= count) break;
          if (i == 0) store(row(out, first + j), splat(dots[j]));
          if (i > 0) row(out, first + j)[i] = dots[j];
        }
      }
    }
  }

  float* const data_;
  const size_t width_;
  const bool few_;
};

}  // namespace
}  // namespace regard
