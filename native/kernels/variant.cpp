// Compiled once for each variant in CMakeLists.txt, with its flags, its vector header and its name.
#include "attention/backward.h"
#include "attention/cached.h"
#include "attention/forward.h"
#include "matmul.h"
#include "rows.h"

namespace regard {

extern const Kernels REGARD_VARIANT;
const Kernels REGARD_VARIANT = {
    {matmul_kernels<Int8Format>, matmul_kernels<Bfloat16Format>, matmul_kernels<Float32Format>},
    attend,
    attend_backward,
    attend_cached<float>,
    attend_cached<Bfloat16>,
    norm,
    to_bfloat16,
    top_k,
    sum_exp,
};

}  // namespace regard
