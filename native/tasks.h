// What the operations share to divide their work.
#pragma once

#include "threads.h"

namespace regard {

inline std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

// On the caller's thread alone, unless the work is worth sharing.
template <class Body>
void run_tasks(Parallel& parallel, bool shared, std::size_t tasks, const Body& body) {
  if (shared) return parallel.run(tasks, std::cref(body));
  for (std::size_t task = 0; task < tasks; ++task) body(task);
}

}  // namespace regard
