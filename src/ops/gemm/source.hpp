// The few lines of source that name a kernel template and its shape.
#pragma once

#include "plan/problem.hpp"
#include "runtime/compiler.hpp"

namespace tegula::ops {

// `header` is in device/kernels.
runtime::KernelSource kernel_source(std::string entry, std::string_view header,
                                    std::string_view body);

// A kernel that finishes sums. Its first parameter is `params`, and its body may use `Finish`, the
// problem's Epilogue, and `fused`, which points to the FusedParams or is null.
struct FinishingKernel {
  std::string entry;
  std::string header;
  std::string definitions;
  std::string bounds;  // the arguments of TEGULA_KERNEL
  std::string params_type;
  std::string body;
};

runtime::KernelSource kernel_source(const FinishingKernel& kernel, const plan::Problem& problem);

// A family's main kernel, by convention. For "Hopper" that is HopperGemm in hopper/kernel.hpp, with
// a HopperShape and HopperParams. `fields` initialise the shape after its tile.
runtime::KernelSource gemm_source(std::string_view family, const kernels::GemmTile& tile,
                                  std::string_view fields, const plan::Problem& problem);

// Its fields, in braces.
std::string initializer(const Packing& packing);

// Whether finishing kernels have a second parameter, of kernels::FusedParams.
bool takes_fused_params(const plan::Problem& problem);

}  // namespace tegula::ops
