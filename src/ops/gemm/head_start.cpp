#include "ops/gemm/head_start.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace tegula::ops {
namespace {

constexpr int64_t line_bytes = 128;

// The bytes from a matrix's first element to its last, or 0 if an unmapped page might lie there.
int64_t unbroken_bytes(const GlobalMatrix<const void>& matrix, int batch, int element_bytes) {
  constexpr int64_t page_bytes = 4096;
  using Axis = std::pair<int64_t, int64_t>;  // its stride and its extent
  std::array axes = {Axis{matrix.column_stride, matrix.columns},
                     Axis{matrix.row_stride, matrix.rows}, Axis{matrix.batch_stride, batch}};
  std::ranges::sort(axes);
  int64_t bytes = element_bytes;
  for (const auto& [stride, extent] : axes) {
    if (extent == 1) continue;
    if (extent == 0 || stride < 0 || stride * element_bytes - bytes >= page_bytes) return 0;
    bytes += (extent - 1) * stride * element_bytes;
  }
  return bytes;
}

// One for each block, spread evenly over the `span`, and `wanted` bytes together.
kernels::HeadStart::Runs runs_over(const void* data, int64_t span, double wanted, uint32_t blocks,
                                   uint64_t policy) {
  constexpr int64_t longest_stride = int64_t{1} << 30;
  const auto skipped = static_cast<int64_t>(-std::bit_cast<uint64_t>(data) % vector_bytes);
  const auto whole = [](int64_t bytes, int64_t grain) { return bytes / grain * grain; };
  const int64_t share = std::clamp((span - skipped) / blocks, int64_t{0}, longest_stride);
  const int64_t stride = whole(share, share < line_bytes ? vector_bytes : line_bytes);
  return {.start = static_cast<const char*>(data) + skipped,
          .policy = policy,
          .stride = static_cast<uint32_t>(stride),
          .bytes = static_cast<uint32_t>(
              std::min(stride, whole(static_cast<int64_t>(wanted) / blocks, line_bytes)))};
}

}  // namespace

kernels::HeadStart head_start(const Product& product, const plan::DeviceDescription& device,
                              uint32_t blocks, EarlyReading a, EarlyReading b) {
  const plan::Problem& problem = product.problem;
  if (!device.has_wgmma() || problem.k == 0 || problem.grouping != kernels::Grouping::none)
    return {};
  blocks = std::min<uint32_t>(blocks, device.sm_count);
  const auto runs = [&](const GlobalMatrix<const void>& matrix, int element_bytes,
                        EarlyReading reading) {
    return runs_over(matrix.data, unbroken_bytes(matrix, problem.batch, element_bytes),
                     reading.seconds * device.memory_bandwidth, blocks, reading.policy);
  };
  GlobalMatrix<const void> of_b = product.b;
  // A packed line is as many bytes as its stride.
  if (problem.packing()) {
    of_b.columns = static_cast<int>(std::min<int64_t>(of_b.row_stride, INT32_MAX));
    of_b.column_stride = 1;
  }
  const int element_bytes = size_of(problem.input());
  kernels::HeadStart head = {.blocks = blocks,
                             .of_operands = {problem.gathers_a ? kernels::HeadStart::Runs{}
                                                               : runs(product.a, element_bytes, a),
                                             runs(of_b, problem.packing() ? 1 : element_bytes, b)}};
  std::ranges::sort(head.of_operands, std::greater(), &kernels::HeadStart::Runs::stride);
  return head;
}

kernels::HeadStart head_start(const Call& call, EarlyReading a, EarlyReading b) {
  constexpr double tiny_bytes = 2e6;
  const plan::Problem& problem = call.product.problem;
  const plan::DeviceDescription& device = call.backend.description();
  const bool gains = operand_bytes(problem) <= tiny_bytes || is_bound_by_reading(problem, device);
  if (call.config.repack || !gains) return {};
  return head_start(call.product, device, call.main.grid.x, a, b);
}

}  // namespace tegula::ops
