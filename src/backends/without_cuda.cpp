// Stands in for backends/cuda in a build that found no CUDA toolkit.
#ifndef TEGULA_HAS_CUDA

#include "backends/cuda/cuda.hpp"
#include "base/fail.hpp"

namespace tegula::backends::cuda {

const std::vector<runtime::Backend*>& backends() {
  static const std::vector<runtime::Backend*> none;
  return none;
}

std::string status() { return "Tegula was built without the CUDA toolkit"; }

runtime::Backend* owner_of(const void* /*pointer*/) { return nullptr; }

const runtime::Compiler& compiler_for(std::string_view arch) {
  fail(ErrorCode::unavailable,
       "cannot compile for {}: {}.\n  Install CUDA 12 or later, and build Tegula again.", arch,
       status());
}

}  // namespace tegula::backends::cuda

#endif
