// Which builds of the kernels this processor can run.
#pragma once

#include <string>
#include <vector>

#include "kernels/interface.h"

namespace regard {

struct Variant {
  std::string name;
  const Kernels* kernels;
};

// The fastest comes first; "portable" is always last.
const std::vector<Variant>& variants();

}  // namespace regard
