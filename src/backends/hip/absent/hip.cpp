// Stands in for backends/hip in a build that found no HIP headers.
#include "backends/hip/hip.hpp"

#include "base/fail.hpp"

namespace tegula::backends::hip {

const std::vector<runtime::Backend*>& backends() {
  static const std::vector<runtime::Backend*> none;
  return none;
}

std::string status() { return "Tegula was built without HIP's headers"; }

bool is_running() { return false; }

runtime::Place place_of(const void* /*pointer*/) { return {}; }

runtime::Backend* capturing_gpu(Stream /*stream*/) { return nullptr; }

void wait_for(Stream /*stream*/, runtime::Backend* /*gpu*/) {}

const runtime::Compiler& compiler_for(std::string_view arch) {
  fail(ErrorCode::unavailable,
       "cannot compile for {}: {}.\n"
       "  Install ROCm or run scripts/install-amd-tools, and build Tegula again.",
       arch, status());
}

}  // namespace tegula::backends::hip
