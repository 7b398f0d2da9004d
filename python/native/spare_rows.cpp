#include "spare_rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/registry.hpp"
#include "ops/cpu_gemm.hpp"
#include "ops/gemm_checks.hpp"
#include "ops/placement.hpp"
#include "runtime/kernel_cache.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::python {
namespace {

constexpr uint32_t threads = 256;

constexpr const char* text = R"(
#include <tegula/device/arch/arch.hpp>

using namespace tegula;

struct alignas(16) Zeros { uint32_t words[4] = {}; };

TEGULA_KERNEL(THREADS, 1) zero(const int* last_end, uint8_t* d, int64_t rows, int64_t row_bytes) {
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  const int64_t first_row = last_end == nullptr || *last_end < 0 ? 0 : *last_end;
  if (first_row >= rows) return;
  const uint64_t thread = arch::block_index() * THREADS + arch::thread_index();
  const uint64_t begin = reinterpret_cast<uint64_t>(d + first_row * row_bytes);
  const uint64_t end = reinterpret_cast<uint64_t>(d + rows * row_bytes);
  for (uint64_t at = (begin / 16 + thread) * 16; at < end; at += arch::block_count() * THREADS * 16) {
    if (at >= begin && at + 16 <= end) {
      *reinterpret_cast<Zeros*>(at) = {};
      continue;
    }
    for (uint64_t byte = at; byte < at + 16; ++byte) {
      if (byte >= begin && byte < end) *reinterpret_cast<uint8_t*>(byte) = 0;
    }
  }
})";

const runtime::KernelSource& source() {
  static const runtime::KernelSource source = {
      text, "zero", "spare_rows.cu", {"THREADS=" + std::to_string(threads)}};
  return source;
}

}  // namespace

void zero_spare_rows(const Array& result, const Array& offsets, int max_sms, Stream stream) {
  auto* d = static_cast<std::byte*>(const_cast<void*>(result.data()));
  int64_t rows = result.from_end(1).extent;
  int64_t row_bytes = result.from_end(0).extent * result.element_bytes();
  if (rows == 0 || row_bytes == 0) return;
  const auto [count, stride] = offsets.from_end(0);
  const int32_t* last_end =
      count > 0 ? static_cast<const int32_t*>(offsets.data()) + (count - 1) * stride : nullptr;

  runtime::Backend& backend = result.gpu() ? result.gpu()->backend() : backends::for_host_data();
  if (!ops::runs_kernels(backend.description())) {
    const int64_t first_row = last_end != nullptr ? std::clamp<int64_t>(*last_end, 0, rows) : 0;
    std::memset(d + first_row * row_bytes, 0, (rows - first_row) * row_bytes);
    return;
  }
  std::array<void*, 4> arguments = {&last_end, &d, &rows, &row_bytes};
  int blocks = backend.description().sm_count;
  if (max_sms > 0) blocks = std::min(blocks, max_sms);
  runtime::load_cached(backend, source())
      ->launch({.grid = {static_cast<uint32_t>(blocks)},
                .block = {threads},
                .dependent = true,
                .stream = stream},
               arguments.data());
}

bool may_have_spare_rows(const GemmArgs& args) {
  return ops::is_grouped(args, Groups::Axis::m) && !ops::is_empty(args.d);
}

size_t warm_spare_rows(const GemmArgs& args, const WarmOptions& options) {
  const bool is_here = options.arch.empty();
  const plan::DeviceDescription device =
      is_here ? ops::device_of(args).description() : plan::describe_architecture(options.arch);
  if (!ops::runs_kernels(device)) return 0;
  runtime::compile_into(
      runtime::DiskCache(tuning::folder_or_default(options.folder)),
      is_here ? ops::device_of(args).compiler() : backends::compiler_for(device.arch), source());
  return 1;
}

}  // namespace tegula::python
