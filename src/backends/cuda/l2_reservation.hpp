#pragma once

#include <memory>

#include "backends/cuda/gpu.hpp"

namespace tegula::backends::cuda {

// Backend::reserve_l2, in the context that ContextScope picks.
std::shared_ptr<const size_t> reserve_l2(const Gpu& gpu, size_t bytes);

}  // namespace tegula::backends::cuda
