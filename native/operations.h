// The operations of a program: each divides its work into tasks for the kernels.
//
// The bindings have checked that the arrays' shapes agree and that each has `rows` rows. Indices held in
// arrays can change between runs, so they are checked here, each as it is read.
#pragma once

#include "kernels/interface.h"
#include "matrix.h"
#include "threads.h"

namespace regard {

template <class T>
struct View {
  T* data = nullptr;
  size_t rows = 0, columns = 0, stride = 0;

  explicit operator bool() const { return data != nullptr; }
  T* operator[](size_t row) const { return data + row * stride; }
  Rows<T> from(size_t row, size_t column) const { return {data ? (*this)[row] + column : nullptr, stride}; }
};
using Input = View<const float>;
using Output = View<float>;
using Indices = View<const int32_t>;

// Its entries are laid out as kernels/interface.h says. Outside int8, one may be taken for a single head.
struct Cache {
  Precision precision;
  View<char> entries;
  size_t heads, head_width;

  size_t columns() const { return heads * head_width; }
};

struct Context {
  const Kernels& kernels;
  Parallel& parallel;
  size_t rows;
};

struct EmbedOperation {
  Format format;
  const char* weights;
  Indices tokens;
  float scale;
  Input position_table;
  Indices positions;
  Output out;
  void operator()(const Context&) const;
};

struct NormOperation {
  Input x, weight, bias;
  bool center;
  float eps;
  Output out;
  void operator()(const Context&) const;
};

struct MatmulOperation {
  Format format;
  const char* weights;
  Input x, bias, gate, residual;
  Activation activation;
  Output out;
  void operator()(const Context&) const;
};

struct AddOperation {
  Input x, weight, addend;
  Output out;
  void operator()(const Context&) const;
};

struct RotateOperation {
  Output x;
  Input waves;
  void operator()(const Context&) const;
};

struct LstmOperation {
  Format format;
  const char* weights;
  Input gates;
  Indices owners;
  Output state, out;
  void operator()(const Context&) const;
};

struct AttentionOperation {
  Input q, k, v, bias, by_distance;
  Indices spans;
  size_t heads, window;
  float scale;
  bool causal;
  Output out;
  void operator()(const Context&) const;
};

struct StoreOperation {
  Input x;
  Indices slots;
  Cache cache;
  void operator()(const Context&) const;
};

struct FetchOperation {
  Cache cache;
  Indices slots;
  Output out;
  void operator()(const Context&) const;
};

struct CachedAttentionOperation {
  Input q, bias, by_distance;
  Cache cache;
  Indices slots, lengths;
  size_t heads, key_value_heads;
  float scale;
  Output out, weights;
  void operator()(const Context&) const;
};

struct TopKOperation {
  Output logits;
  Indices banned;
  bool renormalize;
  View<int32_t> tokens;
  Output scores, normalizers;
  void operator()(const Context&) const;
};

}  // namespace regard
