#include "product.hpp"

#include <algorithm>

#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "framework_memory.hpp"
#include "ops/gemm_checks.hpp"

namespace tegula::python {
namespace {

using epilogue::Expression;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

Matrix writable(const ConstMatrix& m) {
  return {const_cast<void*>(m.data), m.type,  m.rows,        m.columns, m.row_stride,
          m.column_stride,           m.batch, m.batch_stride};
}

// The cheapest term that reads these values.
Expression term_of(ConstMatrix values) {
  if (values.row_stride == 0) values.rows = 1;
  if (values.column_stride == 0) values.columns = 1;
  if (values.rows == 1) {
    return values.columns == 1 ? epilogue::per_tensor(values) : epilogue::per_column(values);
  }
  return values.columns == 1 ? epilogue::per_row(values) : epilogue::matrix(values);
}

// Goes through the public operators, which hold an expression to its limits.
template <class NextMatrix>
Expression expression_of(const std::vector<detail::EpilogueStep>& steps, NextMatrix next_matrix) {
  std::vector<Expression> stack;
  stack.reserve(steps.size());
  const auto pop = [&] {
    Expression last = std::move(stack.at(stack.size() - 1));
    stack.pop_back();
    return last;
  };
  const auto value_of = [&](const detail::EpilogueStep& step) -> Expression {
    using enum detail::EpilogueStep::Kind;
    const Operation operation = step.kind;
    if (operation == accumulator) return epilogue::acc;
    if (operation == gate_accumulator) return epilogue::gate_acc;
    if (operation == scalar) return step.scalar;
    if (operation == matrix) return term_of(next_matrix());
    const Expression y = pop();
    if (operation == negate) return -y;
    if (operation == relu) return epilogue::relu(y);
    if (operation == gelu) return epilogue::gelu(y);
    if (operation == gelu_tanh) return epilogue::gelu_tanh(y);
    if (operation == silu) return epilogue::silu(y);
    if (operation == save) return epilogue::save(y, writable(next_matrix()));
    const Expression x = pop();
    if (operation == add) return x + y;
    if (operation == subtract) return x - y;
    return operation == multiply ? x * y : x / y;
  };
  for (const auto& step : steps) stack.push_back(value_of(step));
  return steps.empty() ? Expression() : pop();
}

}  // namespace

Product::Product(const Array& a, const Array& b, const Array& out, const Array* c,
                 const Array* gate, const Array* offsets, const Array* scale_a,
                 const Array* scale_b, const Array* scale_gate, const Steps& epilogue, double alpha,
                 double beta, const GemmOptions& options)
    : alpha_(alpha),
      beta_(beta),
      options_(options),
      axis_(b.rank() == 2 ? Groups::Axis::k : Groups::Axis::m),
      batch_rank_(offsets != nullptr ? 1 : std::max({a.rank(), b.rank(), 2}) - 2) {
  const Shape shape = result_shape(a, b, offsets);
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
  epilogue_.reserve(epilogue.size());
  for (const auto& [operation, payload] : epilogue) {
    epilogue_.push_back({operation});
    if (operation == Operation::scalar) epilogue_.back().scalar = std::get<double>(payload);
    if (operation == Operation::matrix) add(Role::term, std::get<const Array*>(payload));
    if (operation == Operation::save) add(Role::saved, std::get<const Array*>(payload));
  }
  if (offsets != nullptr) offsets_ = *offsets;
  const auto placed = std::ranges::find(
      operands_, false, [](const Operand& operand) { return operand.array.is_nowhere(); });
  if (placed != operands_.end()) {
    gpu_ = placed->array.gpu();
    options_.device = gpu_ ? *gpu_ : Device(backends::for_host_data());
  }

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

  if (offsets_) {
    check_offsets();
    for (Operand& operand : operands_) {
      operand.matrix = operand.matrix.batched(operand.batch(0).extent, operand.batch(0).stride);
    }
  } else {
    merge_batch_dimensions();
    // gemm() sees only one call's part of each array.
    if (!looped_.empty() && out.has_memory()) check_overlap();
  }
}

void Product::check(const Operand& operand, const Shape& shape) const {
  const Array& array = operand.array;
  if (!array.is_nowhere() && array.gpu() != gpu_) {
    fail(invalid, "the arrays must be on one device, but {}.", operands());
  }
  if (operand.is_output() && array.shape() != shape) {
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

void Product::check_offsets() const {
  const auto [count, stride] = offsets_->from_end(0);
  if ((!offsets_->is_nowhere() && offsets_->gpu() != gpu_) || (count > 1 && stride != 1)) {
    fail(invalid, "offsets must be contiguous and on the device of the others, but {}.",
         operands());
  }
}

void Product::check_overlap() const {
  for (const Operand& output : operands_) {
    if (!output.is_output()) continue;
    for (const Operand& other : operands_) {
      const bool is_in_place = output.role == Role::out && other.role == Role::c &&
                               output.array.is_same_view(other.array);
      const bool overlaps =
          &other == &output ? output.array.overlaps_itself() : output.array.overlaps(other.array);
      if (!overlaps || is_in_place) continue;
      fail(invalid,
           "{} overlaps {}, where {}.\n  Give it memory of its own; out may only be exactly c.",
           output.name(), &other == &output ? "itself" : other.name(), operands());
    }
  }
}

void Product::merge_batch_dimensions() {
  bool is_empty = ops::is_empty(out().matrix);
  for (int i = 0; i < batch_rank_; ++i) {
    const BatchDimension next = {out().batch(i).extent, i};
    const auto continues = [&](const Operand& operand) {
      const BatchDimension& inner = looped_.back();
      return operand.batch(i).stride == operand.batch(inner.index).stride * inner.extent;
    };
    is_empty |= next.extent == 0;
    if (is_empty || next.extent == 1 || stack_into_rows(next)) continue;
    if (!looped_.empty() && std::ranges::all_of(operands_, continues)) {
      looped_.back().extent *= next.extent;
    } else {
      looped_.push_back(next);
    }
  }
  if (is_empty) looped_ = {{.extent = 0}};
  if (looped_.empty()) return;

  // The longest goes to the kernel, which leaves the fewest launches.
  const auto longest = std::ranges::max_element(looped_, {}, &BatchDimension::extent);
  for (Operand& operand : operands_) {
    operand.matrix = operand.matrix.batched(longest->extent, operand.batch(longest->index).stride);
  }
  looped_.erase(longest);
}

// Matrices that share their b, as a layer's inputs do, are one taller matrix if their strides
// allow.
bool Product::stack_into_rows(const BatchDimension& dimension) {
  const int64_t rows = out().matrix.rows;
  const auto is_shared = [&](const Operand& operand) {
    if (operand.batch(dimension.index).stride != 0) return false;
    if (operand.role == Role::term || operand.role == Role::scale_a)
      return operand.matrix.rows == 1;
    return operand.role != Role::a && !operand.is_like_result();
  };
  const auto allows = [&](const Operand& operand) {
    const bool has_rows =
        operand.role == Role::a || operand.role == Role::scale_a || operand.is_like_result();
    const int64_t stride = operand.batch(dimension.index).stride;
    return is_shared(operand) || (has_rows && operand.matrix.rows == rows &&
                                  (rows == 1 || stride == rows * operand.matrix.row_stride));
  };
  if (dimension.extent > ops::max_extent / rows || !std::ranges::all_of(operands_, allows)) {
    return false;
  }
  for (Operand& operand : operands_) {
    if (is_shared(operand)) continue;
    if (rows == 1) operand.matrix.row_stride = operand.batch(dimension.index).stride;
    operand.matrix.rows *= dimension.extent;
  }
  return true;
}

int64_t Product::call_count() const {
  int64_t count = 1;
  for (const BatchDimension& dimension : looped_) count *= dimension.extent;
  return count;
}

ConstMatrix Product::matrix_at(const Operand& operand, int64_t call_index) const {
  ConstMatrix matrix = operand.matrix;
  auto address = reinterpret_cast<intptr_t>(matrix.data);
  for (const auto& [extent, index] : looped_) {
    address += call_index % extent * operand.batch(index).stride * size_of(matrix.type);
    call_index /= extent;
  }
  if (!operand.array.has_memory()) address &= alignment_that_counts - 1;
  matrix.data = reinterpret_cast<const void*>(address);
  return matrix;
}

GemmArgs Product::call(int64_t index) const {
  auto next = operands_.begin();
  const auto next_matrix = [&] { return matrix_at(*next++, index); };
  const auto take = [&](Role role) {
    return next != operands_.end() && next->role == role ? next_matrix() : ConstMatrix{};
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
  args.epilogue = expression_of(epilogue_, next_matrix);
  args.alpha = alpha_;
  args.beta = beta_;
  args.options = options_;
  if (offsets_) {
    args.groups = {static_cast<const int32_t*>(offsets_->data()), offsets_->from_end(0).extent,
                   axis_};
  }
  return args;
}

void Product::run(Stream stream, nanobind::handle framework, nanobind::handle beside) const {
  FrameworkMemory memory(framework, beside);
  without_gil([&] {
    for (int64_t i = 0; i < call_count(); ++i) {
      GemmArgs args = call(i);
      args.stream = stream;
      if (gpu_) {
        memory.gemm(args);
      } else {
        gemm(args);
      }
    }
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
  return text + "and out is " + to_string(out().array);
}

}  // namespace tegula::python
