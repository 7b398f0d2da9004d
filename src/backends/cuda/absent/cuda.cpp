// Stands in for backends/cuda in a build that found no CUDA toolkit.
#include "backends/cuda/cuda.hpp"

#include "backends/cuda/timing.hpp"
#include "base/fail.hpp"

namespace tegula::backends::cuda {
namespace {

[[noreturn]] void refuse_timing() {
  fail(ErrorCode::unsupported, "cannot time a graph: {}.", status());
}

}  // namespace

const std::vector<runtime::Backend*>& backends() {
  static const std::vector<runtime::Backend*> none;
  return none;
}

std::string status() { return "Tegula was built without the CUDA toolkit"; }

bool is_running() { return false; }

runtime::Place place_of(const void* /*pointer*/) { return {}; }

runtime::Backend* capturing_gpu(Stream /*stream*/) { return nullptr; }

void wait_for(Stream /*stream*/, runtime::Backend* /*gpu*/) {}

const runtime::Compiler& compiler_for(std::string_view arch) {
  fail(ErrorCode::unavailable,
       "cannot compile for {}: {}.\n  Install CUDA 12 or later, and build Tegula again.", arch,
       status());
}

std::unique_ptr<runtime::Kernel> adopt(const runtime::Backend& /*backend*/, void* /*handle*/) {
  fail(ErrorCode::unavailable, "cannot launch a CUDA kernel: {}.", status());
}

// NOLINTBEGIN(readability-convert-member-functions-to-static)
GraphTimer::GraphTimer(Device /*device*/) { refuse_timing(); }

Stream GraphTimer::stream() const { refuse_timing(); }

void GraphTimer::capture(const std::function<void(Stream)>& /*enqueue*/) { refuse_timing(); }

double GraphTimer::replay(int /*count*/) { refuse_timing(); }

size_t GraphTimer::node_count() const { refuse_timing(); }

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace tegula::backends::cuda
