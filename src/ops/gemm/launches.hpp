// The kernels that run a product, one after another: for each, its source and its arguments.
#pragma once

#include <array>
#include <vector>

#include "ops/gemm/product.hpp"
#include "plan/geometry.hpp"
#include "runtime/backend.hpp"

namespace tegula::ops {

// One piece of a product on its way through the launches. Each may change it for those after it.
struct Call {
  runtime::Backend& backend;
  const plan::Config& config;
  const GemmArgs& args;
  Product product;
  kernels::Schedule schedule;
  runtime::Launch main;  // of the family's kernel
  const plan::Workspace& layout;
  std::byte* workspace;
  // Which operands the piece before has left in the workspace.
  bool keeps_a = false;
  bool keeps_b = false;

  // For a kernel before or after the main one, which loops over pieces of work.
  runtime::Launch helper(int64_t pieces, int threads) const;

  // Without its tensor maps. It is left unset if the kernels do not take it.
  kernels::FusedParams fused() const;
};

struct Launcher {
  runtime::KernelSource (*source)(const plan::Problem& problem, const plan::Config& config);
  void (*enqueue)(const runtime::Kernel& kernel, Call& call);
};

// That of the configuration's family.
const Launcher& main_launcher(const plan::Config& config);

std::vector<const Launcher*> launchers_of(const plan::Problem& problem, const plan::Config& config);

inline runtime::KernelSource gemm_source(const plan::Problem& problem, const plan::Config& config) {
  return main_launcher(config).source(problem, config);
}

std::vector<runtime::KernelSource> kernel_sources(const plan::Problem& problem,
                                                  const plan::Config& config);

// A or B of a Product, with a row for each of its lines.
inline GlobalMatrix<const void> lines_of(const GlobalMatrix<const void>& in_memory,
                                         const plan::Operand& operand) {
  return major_of(operand) == Major::k ? in_memory : in_memory.transposed();
}

// From the lowest byte of a batch to past its highest.
std::pair<uint64_t, uint64_t> address_range(const GlobalMatrix<const void>& matrix, DataType type,
                                            int batch);

// A kernel reads only as many arguments as it has parameters.
template <class... Params>
void launch(const runtime::Kernel& kernel, const runtime::Launch& how, const Params&... params) {
  std::array<void*, sizeof...(Params)> arguments = {const_cast<Params*>(&params)...};
  kernel.launch(how, arguments.data());
}

}  // namespace tegula::ops
