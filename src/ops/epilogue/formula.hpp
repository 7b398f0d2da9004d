// An epilogue as a kernel's source, and as its arguments.
#pragma once

#include <string>

#include "plan/problem.hpp"

namespace tegula::ops {

plan::Formula formula_of(const GemmArgs& args, bool transposed);

// C++ in terms of kernels::FormulaInputs. The problem must have an epilogue.
std::string formula_source(const plan::Problem& problem);

kernels::EpilogueParams epilogue_params(const GemmArgs& args, bool transposed);

}  // namespace tegula::ops
