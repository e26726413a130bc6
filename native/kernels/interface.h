// What the kernels of one instruction set offer to the rest of the core.
//
// A kernel does one task on one thread, checks nothing and allocates nothing. This header is compiled with
// every instruction set's flags, so it holds data only: the linker may keep any copy of an inline function.
#pragma once

#include <cstddef>
#include <cstdint>

namespace regard {

using std::size_t;
using Bfloat16 = uint16_t;

enum class Precision { int8, bfloat16, float32 };
enum class Activation { none, relu, gelu, gelu_tanh, silu };

template <class T>
struct Rows {
  T* data = nullptr;
  size_t stride = 0;
};

// A packed matrix is laid out as [panel][block][strip][line], the same for every instruction set.
//   panel: 64 outputs.   block: a run of inputs.   strip: 16 of a panel's outputs.
//   line:  four bytes for each output of a strip: 1 float32, 2 bfloat16 or 4 int8 of adjacent inputs.
// An int8 strip ends with two more lines: -128 * the sum of each output's weights, then its scale.
constexpr size_t line_bytes = 64;
constexpr size_t strip_outputs = 16;
constexpr size_t panel_outputs = 64;
constexpr size_t max_task_rows = 64;

struct Layout {
  size_t outputs, inputs;
  size_t block, blocks;
  size_t strip_bytes;
};

// Activations in the form that the multiplication reads: [block][row][entry_bytes].
struct Prepared {
  char* data;
  size_t rows;
};

// out = activation(x Wᵀ + bias) * gate + residual
struct Matmul {
  Layout layout;
  const char* weights;
  Prepared x;
  const float* bias;
  Activation activation;
  Rows<const float> gate, residual;
  Rows<float> out;
};

struct MatmulKernels {
  size_t (*entry_bytes)(size_t block);
  void (*prepare)(const Layout&, const float* x, size_t row, Prepared);
  void (*multiply)(const Matmul&, size_t panel, size_t first_row, size_t rows);
};

// Row h, column reach + d is head h's bias for a key d positions before its query; the ends go on for ever.
struct PositionBias {
  Rows<const float> table;
  ptrdiff_t reach = 0;
};

// One head of one sequence. The last query has the position of the last key.
struct Attention {
  Rows<const float> q, k, v;
  Rows<float> out;
  size_t queries, keys, head_width;
  float scale;
  bool causal;
  PositionBias bias;
};
constexpr size_t task_queries = 64;
constexpr size_t attention_scratch_per_width = 2 * task_queries;

// One query over the cache entries of its row. An entry is H·D keys followed by H·D values.
struct CachedAttention {
  const float* q;
  const void* const* entries;  // the last is repeated up to a multiple of `cached_group`, then one group more
  float* out;
  float* weights;  // [H][weights_stride], filled with the attention weights; a multiple of 16 for each head
  size_t weights_stride;
  size_t keys, heads, head_width;
  size_t first_head, last_head;
  float scale;
  PositionBias bias;
};
constexpr size_t cached_group = 4;

struct Kernels {
  MatmulKernels matmul[3];  // by Precision
  void (*attend)(const Attention&, size_t first_query, float* scratch);
  void (*attend_cached_float32)(const CachedAttention&);
  void (*attend_cached_bfloat16)(const CachedAttention&);
  void (*norm)(const float* x, const float* weight, const float* bias, bool center, float eps, size_t width,
               float* out);
  void (*to_bfloat16)(const float* x, size_t count, Bfloat16* out);
  // The k largest in falling order, the first of equals first; (0, -inf) once nothing larger is left.
  void (*top_k)(const float* x, size_t count, size_t k, int32_t* indices, float* values);
  float (*sum_exp)(const float* x, size_t count, float shift);
};

}  // namespace regard
