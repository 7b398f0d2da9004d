#pragma once

#include <tegula/gemm.hpp>

#include "plan/device_description.hpp"

namespace tegula::ops {

// Every device does but the CPU, which has cpu_gemm() and so no configurations.
inline bool runs_kernels(const plan::DeviceDescription& device) { return device.arch != "cpu"; }

// The product of checked arguments in host memory.
void cpu_gemm(const GemmArgs& args);

}  // namespace tegula::ops
