// Aligned working memory that a thread keeps between tasks.
#pragma once

#include <vector>

#include "kernels/interface.h"

namespace regard {

class Scratch {
 public:
  template <class T>
  T* get(size_t count) {
    const size_t lines = count * sizeof(T) / line_bytes + 2;
    if (lines_.size() < lines) lines_ = std::vector<Line>(lines);
    return reinterpret_cast<T*>(lines_.data());
  }

 private:
  struct alignas(line_bytes) Line {
    char bytes[line_bytes];
  };
  std::vector<Line> lines_;
};

inline float* attention_scratch(const Attention& a) {
  thread_local Scratch scratch;
  return scratch.get<float>(attention_scratch_per_width * (a.head_width + a.value_width) +
                            attention_scratch_fixed);
}

}  // namespace regard
