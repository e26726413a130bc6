// From a share to drop to what the kernels take.
#pragma once

#include "kernels/interface.h"

namespace regard {

inline Dropout dropout_of(double share, uint32_t query_seed, uint32_t key_seed) {
  return {int32_t(share * (1 << 24)), share < 1 ? float(1 / (1 - share)) : 0, query_seed, key_seed};
}

}  // namespace regard
