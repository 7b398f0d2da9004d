// D = A B on the CPU, with nothing else asked for and nothing to convert.
#pragma once

#include <tegula/gemm.hpp>

namespace tegula::ops {

// Returns false, having done nothing, for any other product.
bool try_plain_cpu_gemm(const GemmArgs& args);

}  // namespace tegula::ops
