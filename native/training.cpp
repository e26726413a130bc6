#include "training.h"

#include <algorithm>

#include "scratch.h"
#include "tasks.h"

namespace regard {
namespace {

static_assert(tile_keys % rows_a_task == 0, "dropout draws a tile of rows at a time");

// So many columns of a block of words stay in the second-level cache.
constexpr size_t task_columns = 512;
// Below this many multiplications, or this many numbers along rows, another thread costs more than it saves.
constexpr size_t least_shared_products = 1 << 20, least_shared_numbers = 1 << 15;

Span part(size_t index, size_t size, size_t all) { return {index * size, std::min(all, (index + 1) * size)}; }

template <class Body>
void for_rows(Parallel& parallel, size_t rows, size_t width, const Body& body) {
  run_tasks(parallel, rows * width >= least_shared_numbers, ceil_div(rows, rows_a_task),
            [&](size_t task) { body(part(task, rows_a_task, rows)); });
}

MatrixProduct one_of(const Products& all, size_t index) {
  MatrixProduct p = all.first;
  p.a.data += index * all.a_stride, p.b.data += index * all.b_stride, p.out.data += index * all.out_stride;
  if (p.addend.data) p.addend.data += index * all.addend_stride;
  return p;
}

// The most rows that a task can take and leave no thread idle for long.
size_t task_rows(size_t rows, size_t others, size_t threads) {
  size_t blocks = ceil_div(rows, product_rows);
  while (blocks * others < 8 * threads && blocks * others % threads && rows > 16 * blocks) ++blocks;
  return std::min(product_rows, ceil_div(ceil_div(rows, blocks), 16) * 16);
}

}  // namespace

void Training::multiply(const Products& all, bool narrow) const {
  const ProductKernels& product = kernels.product[narrow];
  const size_t rows = all.first.rows, columns = all.first.columns, words = product.words(all.first.terms);
  const size_t groups = ceil_div(columns, task_columns), blocks = ceil_div(words, product_words);
  const size_t packed_size = ceil_div(columns, panel_outputs) * panel_outputs * words;
  thread_local Scratch scratch;
  float* const packed = scratch.get<float>(all.count * packed_size);

  run_tasks(parallel, all.count * packed_size >= least_shared_numbers, all.count * groups * blocks,
            [&](size_t task) {
              const size_t index = task / groups / blocks;
              product.pack(one_of(all, index), part(task / blocks % groups, task_columns, columns),
                           part(task % blocks, product_words, words), packed + index * packed_size);
            });

  const bool shared = double(all.count * packed_size) * double(rows) >= least_shared_products;
  const size_t height = task_rows(rows, all.count * groups, shared ? parallel.threads() : 1);
  const size_t heights = ceil_div(rows, height);
  run_tasks(parallel, shared, all.count * groups * heights, [&](size_t task) {
    const size_t index = task / groups / heights;
    product.multiply(one_of(all, index), packed + index * packed_size, part(task % heights, height, rows),
                     part(task / heights % groups, task_columns, columns));
  });
}

void Training::add_dropped(const Dropout& dropout, const float* x, const float* addend, size_t rows,
                           size_t width, float* out) const {
  for_rows(parallel, rows, width,
           [&](Span own) { kernels.add_dropped(dropout, x, addend, own, width, out); });
}

void Training::norm(const float* x, const float* weight, const float* bias, float eps, size_t rows,
                    size_t width, float* out) const {
  for_rows(parallel, rows, width, [&](Span own) {
    for (size_t r = own.first; r < own.end; ++r)
      kernels.norm(x + r * width, weight, bias, bias != nullptr, eps, width, out + r * width);
  });
}

void Training::norm_backward(const NormGradients& gradients, size_t rows, float* sums) const {
  const size_t width = gradients.width;
  for_rows(parallel, rows, width, [&](Span own) {
    float* own_sums = sums + own.first / rows_a_task * 2 * width;
    kernels.norm_backward(gradients, own, own_sums, own_sums + width);
  });
}

void Training::cross_entropy(float* logits, const int64_t* targets, float smoothing, size_t rows,
                             size_t width, float* losses) const {
  run_tasks(parallel, rows * width >= least_shared_numbers, rows, [&](size_t r) {
    // The bindings checked the targets, but another thread could have changed one since.
    const size_t target = std::min(size_t(targets[r]), width - 1);
    kernels.cross_entropy(logits + r * width, width, target, smoothing, losses + 2 * r);
  });
}

}  // namespace regard
