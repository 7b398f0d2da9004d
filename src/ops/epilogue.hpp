// The uses of an epilogue's tree: as a kernel's source, as its arguments, and on the CPU.
#pragma once

#include <string>

#include <tegula/device/core/gemm_params.hpp>
#include <tegula/gemm.hpp>

namespace tegula::ops {

using Step = detail::EpilogueStep;

inline bool reads_tensor(const Step& step) {
  return step.kind >= Step::Kind::per_tensor && step.kind <= Step::Kind::matrix;
}

// The function or operator that made it.
const char* name_of(Step::Kind kind);

// C++ in terms of kernels::FormulaInputs, or "" for no epilogue. It holds no value or address.
std::string formula_of(const epilogue::Expression& expression, bool transposed);

kernels::EpilogueParams epilogue_params(const GemmArgs& args, bool transposed);

// For float and double. The tensors are in host memory.
template <class Value>
Value evaluate(const epilogue::Expression& expression, Value acc, int64_t batch, int64_t row,
               int64_t column);

}  // namespace tegula::ops
