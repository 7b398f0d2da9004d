#pragma once

#include <memory>

#include "backends/cuda/gpu.hpp"
#include "runtime/backend.hpp"

namespace tegula::backends::cuda {

// The kernel can be launched in every context of the GPU.
std::unique_ptr<runtime::Kernel> load_kernel(const Gpu& gpu, const runtime::Binary& binary);

}  // namespace tegula::backends::cuda
