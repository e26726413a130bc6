// The operations of a training step other than attention, divided into tasks for the kernels.
//
// The bindings have checked that the shapes agree. No result depends on the number of threads.
#pragma once

#include "kernels/interface.h"
#include "threads.h"

namespace regard {

// So many products of one shape, whose matrices lie a fixed number of floats apart.
struct Products {
  MatrixProduct first;
  size_t count = 1;
  size_t a_stride = 0, b_stride = 0, addend_stride = 0, out_stride = 0;
};

// A task takes so many rows, and a norm's gradients have a partial sum for each task.
constexpr size_t rows_a_task = 64;

// All arrays but those of a product are contiguous.
struct Training {
  const Kernels& kernels;
  Parallel& parallel;

  void multiply(const Products&, bool narrow) const;
  void add_dropped(const Dropout&, const float* x, const float* addend, size_t rows, size_t width,
                   float* out) const;
  void norm(const float* x, const float* weight, const float* bias, float eps, size_t rows, size_t width,
            float* out) const;
  // `sums` is [task][weight, bias][width].
  void norm_backward(const NormGradients&, size_t rows, float* sums) const;
  void cross_entropy(float* logits, const int64_t* targets, float smoothing, size_t rows, size_t width,
                     float* losses) const;
};

}  // namespace regard
