// NVIDIA GPUs, as the registry sees them. A build without the toolkit has these functions too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.hpp"

namespace tegula::backends::cuda {

// Empty if there is no driver or no GPU.
const std::vector<runtime::Backend*>& backends();

// The driver's version and the number of GPUs, or the reason why there are none.
std::string status();

runtime::Backend* owner_of(const void* pointer);

const runtime::Compiler& compiler_for(std::string_view arch);

// Wraps the cudaKernel_t of a kernel that nvcc has compiled into this process.
std::unique_ptr<runtime::Kernel> adopt(const runtime::Backend& backend, void* handle);

}  // namespace tegula::backends::cuda
