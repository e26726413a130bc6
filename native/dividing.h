// What a program's operations share to divide their work into tasks, and to check indices on the way.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "operations.h"
#include "tasks.h"

namespace regard {

// Below this many values, handing rows to another core costs more than it saves.
constexpr size_t values_per_task = 8192;

// The volatile read keeps the value that was checked and the value that is used the same.
inline size_t checked(const int32_t* index, size_t end, const char* name) {
  const int32_t value = *static_cast<const volatile int32_t*>(index);
  if (value < 0 || size_t(value) >= end)
    throw std::out_of_range(std::string(name) + " holds " + std::to_string(value) +
                            ", which is out of range");
  return size_t(value);
}

// std::function allocates for a large closure, but not for a reference to one.
template <class Body>
void for_each_task(const Context& context, size_t tasks, const Body& body) {
  context.parallel.run(tasks, std::cref(body));
}

template <class Body>
void for_each_row(const Context& context, size_t width, const Body& body) {
  const size_t step = std::max<size_t>(1, values_per_task / width);
  for_each_task(context, ceil_div(context.rows, step), [&](size_t task) {
    for (size_t row = task * step; row < std::min(context.rows, (task + 1) * step); ++row) body(row);
  });
}

inline PositionBias bias_from(const Input& table, size_t head) {
  return {table.from(head, 0), ptrdiff_t(table.columns / 2)};
}

}  // namespace regard
