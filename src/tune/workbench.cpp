#include "tune/workbench.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/overlap.hpp"
#include "ops/weights/conversions.hpp"

namespace tegula::tuning {
namespace {

// Four times the L2 of an H100.
constexpr int64_t cold_bytes = 200'000'000;
// Bounds the graphs of the tiniest products, which then stay in the L2.
constexpr int64_t most_copies = 2048;
constexpr int64_t alignment = 256;
constexpr size_t largest_workspace = (size_t{256} << 20) + alignment;

// Where an operand lies within one copy, in bytes.
struct Region {
  int64_t start = 0;
  int64_t size = 0;
  int64_t origin = 0;  // of element (0, 0); negative strides put it past the start

  int64_t end() const { return start + size; }
};

Region place(const ConstMatrix& matrix, int64_t start) {
  if (ops::is_empty(matrix)) return {start, 0, start};
  const ops::ByteSpan span = ops::byte_span(matrix);
  const auto misalignment = static_cast<int64_t>(std::bit_cast<uintptr_t>(matrix.data) % alignment);
  const int64_t lead = detail::round_up(-span.begin, alignment) + misalignment;
  return {start, detail::round_up(lead + span.end, alignment), start + lead};
}

// The host grants more memory than it has, and ends the process once that is used.
void require_host_memory(const GemmArgs& args, int64_t tensor_bytes) {
  const auto elements = [](const ConstMatrix& matrix) {
    return static_cast<double>(matrix.batch * matrix.rows * matrix.columns);
  };
  const double reference_values =
      elements(args.b) + (ops::is_gated(args) ? 2 : 1) * elements(args.d);
  const double needed = static_cast<double>(tensor_bytes) + reference_values * sizeof(double);
  const auto present = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > present) {
    fail(ErrorCode::out_of_memory,
         "the product and its check need {:.1f} GB, and this machine has {:.1f} GB.", needed / 1e9,
         present / 1e9);
  }
}

}  // namespace

std::vector<int32_t> uneven_offsets(int64_t count, int64_t extent) {
  // Log-normal shares: of 128 groups, the largest gets about three times the mean.
  constexpr double spread = 0.5;
  std::vector<double> ends;
  double total = 0;
  for (int64_t group = 0; group < count; ++group) {
    ends.push_back(total += std::exp(spread * checking::normal_value(0, group)));
  }
  std::vector<int32_t> offsets(count);
  std::ranges::transform(ends, offsets.begin(), [&](double end) {
    return static_cast<int32_t>(std::lround(end / total * static_cast<double>(extent)));
  });
  return offsets;
}

Workbench::Workbench(Device device, bool back_to_back)
    : Workbench(device, device.backend().uses_host_memory()
                            ? make_host_checker()
                            : make_kernel_checker(device.backend())) {
  if (!back_to_back && !device.backend().uses_host_memory()) spacer_.emplace(device.backend());
}

Workbench::Workbench(Device device, std::shared_ptr<Checker> checker)
    : device_(device),
      checker_(std::move(checker)),
      reference_(device, checker_),
      tensors_(device),
      offsets_(device),
      a_rows_(device),
      workspace_(device),
      plain_b_(device),
      plain_gate_(device) {}

void Workbench::load(const GemmArgs& model) {
  first_copy_ = model;
  first_copy_.alpha = 1;
  first_copy_.beta = ops::reads_c(model) ? 1 : 0;
  if (!ops::reads_c(model)) first_copy_.c = {};
  first_copy_.stream = nullptr;
  first_copy_.workspace = {};
  first_copy_.allocator = {};
  first_copy_.options.device = device_;
  if (model.a_rows) {
    // In their own order, which is what the reference multiplies.
    std::vector<int32_t> rows(model.a_rows->size());
    std::iota(rows.begin(), rows.end(), 0);
    first_copy_.a.rows = std::ssize(rows);
    first_copy_.a_rows = {a_rows_.hold(rows), rows.size()};
  }

  int64_t end = 0;
  ops::for_each_tensor(first_copy_,
                       [&](ConstMatrix& tensor, ops::Role) { end = place(tensor, end).end(); });
  copy_bytes_ = std::max(end, alignment);
  if (device_.backend().uses_host_memory()) {
    require_host_memory(model, copy_bytes_);
  } else {
    copies_ = static_cast<int>(std::min(detail::ceil_div(cold_bytes, copy_bytes_), most_copies));
  }
  auto* const base = tensors_.reserve<std::byte>(copies_ * copy_bytes_);

  Region region;
  uint64_t seed = 0;
  outputs_.clear();
  ops::for_each_tensor(first_copy_, [&](ConstMatrix& tensor, ops::Role role) {
    region = place(tensor, region.end());
    tensor.data = base + region.origin;
    if (role == ops::Role::output) {
      auto* const vectors = reinterpret_cast<Vector<uint32_t, 4>*>(base + region.start);
      outputs_.push_back({vectors, region.size / int64_t{sizeof(*vectors)}});
    } else if (!tensor.packing) {
      const int element = size_of(tensor.type);
      checker_->fill({base + region.start, tensor.type, region.size / element, copies_,
                      copy_bytes_ / element, ++seed, role == ops::Role::scales});
    }
  });
  std::vector<int32_t> offsets;
  if (model.groups) {
    const bool is_along_m = model.groups->axis == Groups::Axis::m;
    offsets = uneven_offsets(model.groups->count, is_along_m ? model.d.rows : model.a.columns);
    first_copy_.groups->offsets = offsets_.hold(offsets);
  }
  GemmArgs plain = first_copy_;
  if (plain.b.packing) plain.b = fill_packed(plain.b, plain_b_, ++seed);
  if (plain.gate.packing) plain.gate = fill_packed(plain.gate, plain_gate_, ++seed);
  reference_.compute(plain, offsets);
  if (!device_.backend().uses_host_memory()) {
    // As the vendor's library has. One of the library's own adds two nodes to a graph.
    const size_t bytes = std::max(largest_workspace, workspace_size(first_copy_));
    first_copy_.workspace = {workspace_.reserve<std::byte>(bytes), bytes};
  }
  device_.synchronize();
}

ConstMatrix Workbench::fill_packed(const ConstMatrix& weights, Scratch& memory, uint64_t seed) {
  runtime::Backend& backend = device_.backend();
  // Kernels round each weight to A's type, but apply nvfp4's factors to the sums.
  const DataType type =
      weights.packing.format == WeightFormat::nvfp4 ? DataType::f32 : first_copy_.a.type;
  const ConstMatrix distinct = weights.batch_stride == 0 ? weights.batched(1, 0) : weights;
  const int64_t each = weights.rows * weights.columns;
  const Matrix values = {memory.reserve<std::byte>(distinct.batch * each * size_of(type)),
                         type,
                         weights.rows,
                         weights.columns,
                         1,
                         weights.rows,
                         distinct.batch,
                         each};
  if (ops::is_empty(values)) return values;
  checker_->fill({values.data, type, distinct.batch * each, 1, 0, seed, false});
  ops::quantize_into(backend, {}, values, distinct);
  ops::dequantize_into(backend, nullptr, distinct, values);
  auto* const first = static_cast<std::byte*>(ops::writable(weights).data);
  for (int copy = 1; copy < copies_; ++copy)
    backend.copy(first + copy * copy_bytes_, first, ops::byte_span(weights).end);
  return values;
}

GemmArgs Workbench::args(int call) const {
  GemmArgs args = first_copy_;
  ops::for_each_tensor(args, [&](ConstMatrix& tensor, ops::Role) {
    tensor.data = static_cast<const std::byte*>(tensor.data) + call % copies_ * copy_bytes_;
  });
  return args;
}

Verdict Workbench::check(const Contender& contender, double extra_roundoff) {
  for (const checking::PoisonParams& output : outputs_) checker_->poison(output);
  contender(first_copy_);
  return reference_.compare(extra_roundoff);
}

}  // namespace tegula::tuning
