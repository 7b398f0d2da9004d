#include "tune/spacer.hpp"

#include "runtime/kernel_cache.hpp"

namespace tegula::tuning {
namespace {

constexpr uint32_t blocks = 16;
constexpr uint32_t threads = 256;

constexpr const char* source = R"(
#include <tegula/device/arch/arch.hpp>

TEGULA_KERNEL(256, 1) spacer(float* x) {
  x[tegula::arch::block_index() * 256 + tegula::arch::thread_index()] += 1;
})";

}  // namespace

Spacer::Spacer(runtime::Backend& backend)
    : floats_(backend.allocate(sizeof(float) * blocks * threads)),
      kernel_(runtime::load_cached(backend, {.text = source, .entry = "spacer"})) {}

void Spacer::launch(Stream stream) const {
  void* floats = floats_.get();
  void* argument = &floats;
  kernel_->launch({.grid = {blocks}, .block = {threads}, .stream = stream}, &argument);
}

}  // namespace tegula::tuning
