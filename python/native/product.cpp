#include "product.hpp"

#include <algorithm>
#include <array>
#include <regex>

#include "fail.hpp"
#include "framework_memory.hpp"

namespace tegula::python {
namespace {

using epilogue::Expression;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

// Of a term that comes with an array.
Role role_of(uint8_t term) {
  static const uint8_t save = term_number("save");
  static const uint8_t matrix = term_number("matrix");
  return term == matrix ? Role::term : term == save ? Role::saved : Role::total;
}

}  // namespace

Expression term_of(ConstMatrix values) {
  if (values.row_stride == 0) values.rows = 1;
  if (values.column_stride == 0) values.columns = 1;
  if (values.rows == 1) {
    return values.columns == 1 ? epilogue::per_tensor(values) : epilogue::per_column(values);
  }
  return values.columns == 1 ? epilogue::per_row(values) : epilogue::matrix(values);
}

Product::Product(const Array& a, const Array& b, const Array& out, const Array* c,
                 const Array* gate, const Array* offsets, const Array* scale_a,
                 const Array* scale_b, const Array* scale_gate, const Steps& epilogue, double alpha,
                 double beta, const GemmOptions& options, bool zeroes_d, bool zeroes_saves,
                 const Array* a_rows)
    : batch_rank_(offsets != nullptr ? 1 : std::max({a.rank(), b.rank(), 2}) - 2) {
  const Shape shape = result_shape(a, b, offsets, a_rows);
  const auto add = [&](Role role, const Array* array) {
    if (array != nullptr) operands_.emplace_back(role, *array, a, b);
  };
  operands_.reserve(4);
  add(Role::a, &a);
  add(Role::b, &b);
  add(Role::out, &out);
  add(Role::c, c);
  add(Role::gate, gate);
  add(Role::scale_a, scale_a);
  add(Role::scale_b, scale_b);
  add(Role::scale_gate, scale_gate);
  for (const auto& [term, payload] : epilogue) {
    if (const auto* array = std::get_if<const Array*>(&payload)) add(role_of(term), *array);
  }
  if (offsets != nullptr) offsets_ = *offsets;
  if (a_rows != nullptr) a_rows_ = *a_rows;
  const auto found = std::ranges::find(operands_, false,
                                       [](const Operand& one) { return one.array.is_nowhere(); });
  const Array* placed = found != operands_.end() ? &found->array : offsets;
  if (placed != nullptr && placed->is_nowhere()) placed = nullptr;
  if (placed != nullptr) gpu_ = placed->gpu();

  for (const Operand& operand : operands_) check(operand, shape);
  if (gate != nullptr && gate->shape() != b.shape()) {
    fail(invalid, "gate and up, which is b here, must have one shape, but {}.", operands());
  }
  if (beta != 0 && c == nullptr) {
    fail(invalid, "beta is {}, but there is no c.\n  To add to out, pass it as c too.", beta);
  }
  for (Operand& operand : operands_) {
    if (operand.role != Role::c) continue;
    operand.matrix.rows = this->out().matrix.rows;
    operand.matrix.columns = this->out().matrix.columns;
  }

  if (a_rows_) check_indices("a_rows", *a_rows_);
  if (offsets_) {
    check_indices("offsets", *offsets_);
    for (Operand& operand : operands_) {
      operand.matrix = operand.matrix.batched(operand.batch(0).extent, operand.batch(0).stride);
    }
  }
  std::vector<BatchDimension> dimensions;
  try {
    GemmArgs first = first_call(epilogue);
    first.alpha = alpha;
    first.beta = beta;
    first.options = options;
    if (placed != nullptr) first.options.device = gpu_ ? *gpu_ : Device::for_host_data();
    if (a_rows_)
      first.a_rows.emplace(static_cast<const int32_t*>(a_rows_->data()),
                           a_rows_->from_end(0).extent);
    if (offsets_) {
      first.groups = {static_cast<const int32_t*>(offsets_->data()), offsets_->from_end(0).extent,
                      b.rank() == 2 ? Groups::Axis::k : Groups::Axis::m, zeroes_d, zeroes_saves};
    }
    for (int i = 0; !offsets_ && i < batch_rank_; ++i) dimensions.push_back(batch_dimension(i));
    calls_.emplace(std::move(first), dimensions);
  } catch (const Error& error) {
    fail(error.code(), "{}\n  Here {}.",
         std::regex_replace(error.what(), std::regex(R"(\bd\b)"), "out"), operands());
  }
}

void Product::check(const Operand& operand, const Shape& shape) const {
  const Array& array = operand.array;
  if (!array.is_nowhere() && array.gpu() != gpu_) {
    fail(invalid, "the arrays must be on one device, but {}.", operands());
  }
  if (operand.role == Role::total) {
    bool has_batch = array.rank() == std::ssize(shape);
    for (int i = 0; i < array.rank() - operand.matrix_rank; ++i)
      has_batch &= operand.batch(i).extent == out().batch(i).extent;
    if (!has_batch) {
      fail(invalid,
           "{} must have the result's shape, with 1 for the dimension that it reduces, but {}.",
           operand.name(), operands());
    }
  } else if (operand.is_output() && array.shape() != shape) {
    fail(invalid, "{} must be {}, but {}.", operand.name(), to_string(shape), operands());
  }
  if (operand.is_output() && !array.is_writable()) {
    fail(invalid, "{} must be writable, where {}.", operand.name(), operands());
  }
  const auto fits = [](int64_t extent, int64_t full) { return extent == 1 || extent == full; };
  bool broadcasts = array.rank() <= operand.matrix_rank + batch_rank_;
  for (int i = 0; i < batch_rank_; ++i) {
    const Dimension full = offsets_ ? offsets_->from_end(0) : out().batch(i);
    broadcasts &= fits(operand.batch(i).extent, full.extent);
  }
  if (operand.is_like_result()) {
    broadcasts &= fits(operand.matrix.rows, out().matrix.rows) &&
                  fits(operand.matrix.columns, out().matrix.columns);
  }
  if (!broadcasts) {
    fail(invalid, "{} must broadcast to the result's {}, but {}.", operand.name(),
         operand.is_like_result() ? "shape" : "batch", operands());
  }
}

void Product::check_indices(const char* name, const Array& indices) const {
  const auto [count, stride] = indices.from_end(0);
  if ((!indices.is_nowhere() && indices.gpu() != gpu_) || (count > 1 && stride != 1)) {
    fail(invalid, "{} must be contiguous and on the device of the others, but {}.", name,
         operands());
  }
}

GemmArgs Product::first_call(const Steps& epilogue) const {
  auto next = operands_.begin();
  const auto take = [&](Role role) {
    return next != operands_.end() && next->role == role ? next++->matrix : ConstMatrix{};
  };
  GemmArgs args;
  args.a = take(Role::a);
  args.b = take(Role::b);
  args.d = writable(take(Role::out));
  args.c = take(Role::c);
  args.gate = take(Role::gate);
  args.scale_a = take(Role::scale_a);
  args.scale_b = take(Role::scale_b);
  args.scale_gate = take(Role::scale_gate);
  std::vector<detail::EpilogueStep> steps;
  steps.reserve(epilogue.size());
  for (const auto& [term, payload] : epilogue) {
    detail::EpilogueStep step = {kernels::Term{term}};
    if (const auto* scalar = std::get_if<double>(&payload)) step.scalar = *scalar;
    if (const auto* array = std::get_if<const Array*>(&payload)) {
      step.tensor = take(role_of(term));
      if (role_of(term) == Role::term) step = term_of(step.tensor).steps().front();
      step.identity = reinterpret_cast<uintptr_t>(*array);
    }
    steps.push_back(step);
  }
  args.epilogue = Expression(std::move(steps));
  return args;
}

BatchDimension Product::batch_dimension(int index) const {
  using Batch = BatchDimension;
  // In the order of Role.
  constexpr std::array strides = {&Batch::a,       &Batch::b,         &Batch::d,
                                  &Batch::c,       &Batch::gate,      &Batch::scale_a,
                                  &Batch::scale_b, &Batch::scale_gate};
  Batch dimension = {.extent = out().batch(index).extent};
  size_t of_epilogue = 0;
  for (const Operand& operand : operands_) {
    const auto role = static_cast<size_t>(operand.role);
    (role < strides.size() ? dimension.*strides.at(role) : dimension.epilogue.at(of_epilogue++)) =
        operand.batch(index).stride;
  }
  return dimension;
}

bool Product::run(Stream stream, nanobind::handle framework, nanobind::handle beside,
                  bool waits) const {
  FrameworkMemory memory(framework, beside);
  return without_gil([&] {
    for (int64_t i = 0; i < calls().size(); ++i) {
      GemmArgs args = calls()[i];
      args.stream = stream;
      if (gpu_) {
        if (!memory.gemm(args, waits)) return false;
      } else if (waits) {
        gemm(args);
      } else if (!try_gemm(args)) {
        return false;
      }
    }
    return true;
  });
}

Error Product::with_operands(const Error& error) const {
  if (error.code() != invalid && error.code() != ErrorCode::unsupported) return error;
  return {error.code(), fmt::format("{}\n  Here {}; gemm calls out d.", error.what(), operands())};
}

std::string Product::operands() const {
  std::string text;
  for (const Operand& operand : operands_) {
    if (operand.role == Role::out) continue;
    text += fmt::format("{} is {}, ", operand.name(), to_string(operand.array));
  }
  if (offsets_) text += fmt::format("offsets is {}, ", to_string(*offsets_));
  if (a_rows_) text += fmt::format("a_rows is {}, ", to_string(*a_rows_));
  return text + "and out is " + to_string(out().array);
}

}  // namespace tegula::python
