// Packing weights into the layout of kernels/interface.h, and reading them back.
#pragma once

#include "kernels/interface.h"

namespace regard {

struct Format {
  // Throws std::invalid_argument unless the sizes are possible.
  Format(Precision precision, size_t outputs, size_t inputs, size_t block);

  size_t panels() const { return (layout.outputs + panel_outputs - 1) / panel_outputs; }
  size_t bytes() const {
    return panels() * layout.blocks * (panel_outputs / strip_outputs) * layout.strip_bytes;
  }

  Precision precision;
  Layout layout;
};

// `packed` starts as zeros. Different outputs may be packed at the same time.
void pack_output(const Format& format, const float* weights, size_t output, char* packed);
void unpack_output(const Format& format, const char* packed, size_t output, float* weights);

}  // namespace regard
