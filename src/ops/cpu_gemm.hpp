#pragma once

#include <tegula/gemm.hpp>

namespace tegula::ops {

// The product of checked arguments in host memory, through Eigen.
void cpu_gemm(const GemmArgs& args);

}  // namespace tegula::ops
