#include "tune/workbench.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/fail.hpp"
#include "tune/error_bound.hpp"

namespace tegula::tuning {
namespace {

// Four times the L2 of an H100.
constexpr int64_t cold_bytes = 200'000'000;
// Bounds the graphs of the tiniest products, which then stay in the L2.
constexpr int64_t most_copies = 2048;
constexpr int64_t alignment = 256;

// Where an operand lies within one copy, in bytes.
struct Region {
  int64_t start = 0;
  int64_t size = 0;
  int64_t origin = 0;  // of element (0, 0); negative strides put it past the start

  int64_t end() const { return start + size; }
};

Region place(const ConstMatrix& matrix, int64_t start) {
  if (matrix.batch == 0 || matrix.rows == 0 || matrix.columns == 0) return {start, 0, start};
  const int64_t element = size_of(matrix.type);
  int64_t before = 0;
  int64_t after = element;
  for (const int64_t reach :
       {(matrix.batch - 1) * matrix.batch_stride, (matrix.rows - 1) * matrix.row_stride,
        (matrix.columns - 1) * matrix.column_stride}) {
    (reach < 0 ? before : after) += std::abs(reach) * element;
  }
  const auto misalignment = static_cast<int64_t>(std::bit_cast<uintptr_t>(matrix.data) % alignment);
  const int64_t lead = detail::round_up(before, alignment) + misalignment;
  return {start, detail::round_up(lead + after, alignment), start + lead};
}

checking::View view_of(const ConstMatrix& matrix) {
  return {const_cast<void*>(matrix.data), matrix.type, matrix.batch == 1 ? 0 : matrix.batch_stride,
          matrix.row_stride, matrix.column_stride};
}

}  // namespace

Workbench::Workbench(Device device)
    : Workbench(device, device.backend().uses_host_memory()
                            ? make_host_checker()
                            : make_kernel_checker(device.backend())) {}

Workbench::Workbench(Device device, std::unique_ptr<Checker> checker)
    : device_(device), checker_(std::move(checker)) {}

std::byte* Workbench::reserve(Memory& memory, size_t bytes) {
  if (!memory.data || memory.bytes < bytes) {
    memory = {};
    memory = {detail::allocate(device_, bytes + 1, 1), bytes};
  }
  return static_cast<std::byte*>(memory.data.get());
}

void Workbench::load(const GemmArgs& model) {
  const bool has_c = model.beta != 0;
  const Region a = place(model.a, 0);
  const Region b = place(model.b, a.end());
  const Region c = place(has_c ? model.c : ConstMatrix{}, b.end());
  const Region d = place(model.d, c.end());
  copy_bytes_ = std::max(d.end(), alignment);
  copies_ =
      device_.backend().uses_host_memory()
          ? 1
          : static_cast<int>(std::min(detail::ceil_div(cold_bytes, copy_bytes_), most_copies));
  const Matrix& output = model.d;
  std::byte* const base = reserve(operands_, copies_ * copy_bytes_);
  reserve(expected_, output.batch * output.rows * output.columns * sizeof(double));

  uint64_t seed = 0;
  const auto make_input = [&](ConstMatrix matrix, const Region& region) {
    const int element = size_of(matrix.type);
    checker_->fill({base + region.start, matrix.type, region.size / element, copies_,
                    copy_bytes_ / element, ++seed});
    matrix.data = base + region.origin;
    return matrix;
  };
  first_copy_ = {.a = make_input(model.a, a),
                 .b = make_input(model.b, b),
                 .d = output,
                 .c = has_c ? make_input(model.c, c) : ConstMatrix{},
                 .beta = has_c ? 1.0 : 0.0,
                 .options = model.options};
  first_copy_.d.data = base + d.origin;
  first_copy_.options.device = device_;
  output_ = {reinterpret_cast<decltype(output_.data)>(base + d.start),
             d.size / static_cast<int64_t>(sizeof(*output_.data))};

  checker_->compute_reference({view_of(first_copy_.a), view_of(first_copy_.b),
                               view_of(first_copy_.c), static_cast<double*>(expected_.data.get()),
                               output.batch, output.rows, output.columns, model.a.columns});
  device_.synchronize();
}

GemmArgs Workbench::args(int call) const {
  const int64_t offset = call % copies_ * copy_bytes_;
  GemmArgs args = first_copy_;
  for (ConstMatrix* input : {&args.a, &args.b, &args.c}) {
    if (input->data != nullptr) input->data = static_cast<const std::byte*>(input->data) + offset;
  }
  args.d.data = static_cast<std::byte*>(args.d.data) + offset;
  return args;
}

std::string Workbench::check(const Contender& contender, double extra_roundoff) {
  const Matrix& d = first_copy_.d;
  // The precision that the options give up.
  const GemmOptions& options = first_copy_.options;
  if (first_copy_.a.type == DataType::f32 && options.precision == Precision::tf32) {
    extra_roundoff = std::max(extra_roundoff, 0x1p-9);
  }
  if (detail::is_fp8(first_copy_.a.type) && options.fast_accumulation) {
    extra_roundoff += static_cast<double>(first_copy_.a.columns) / 32 * 0x1p-13;
  }
  const ErrorBound bound =
      error_bound(first_copy_.a.type, d.type, first_copy_.a.columns, extra_roundoff);
  checker_->poison(output_);
  contender(first_copy_);
  const checking::Tally tally =
      checker_->compare({view_of(d), static_cast<const double*>(expected_.data.get()), d.batch,
                         d.rows, d.columns, bound.absolute, bound.relative, nullptr});

  const int64_t elements = d.batch * d.rows * d.columns;
  if (tally.checked != elements) {
    fail(ErrorCode::device_fault, "the check saw {} of {} elements.", tally.checked, elements);
  }
  if (tally.wrong == 0) return "";
  const int64_t line = tally.first_index / d.columns;
  return fmt::format(
      "{} of {} elements are wrong; the first, at batch {} row {} column {}, is {:.7g} and should "
      "be {:.7g} within {:.2g}",
      tally.wrong, elements, line / d.rows, line % d.rows, tally.first_index % d.columns,
      tally.first_value, tally.first_expected, tally.first_bound);
}

}  // namespace tegula::tuning
