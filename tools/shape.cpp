#include "tools/shape.hpp"

#include <algorithm>

#include "ops/gemm/checks.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/overlap.hpp"
#include "ops/weights/checks.hpp"
#include "tune/timing.hpp"

namespace tegula::tools {
namespace {

using epilogue::Expression;

Matrix contiguous(DataType type, Layout layout, int64_t batch, int64_t rows, int64_t columns) {
  const bool by_rows = layout == Layout::row;
  return {nullptr, type,          rows, columns, by_rows ? columns : 1, by_rows ? 1 : rows,
          batch,   rows * columns};
}

// They lie as their operand does.
void add_scales(GemmArgs& args, const Shape& shape) {
  const bool is_one = shape.scales == Scales::tensor;
  const bool by_blocks = shape.scales == Scales::block;
  const int64_t depth = by_blocks ? ops::scale_blocks(shape.k) : 1;
  const int64_t columns = by_blocks ? ops::scale_blocks(shape.n) : shape.n;
  args.scale_a = contiguous(DataType::f32, shape.a, args.a.batch, is_one ? 1 : shape.m, depth);
  args.scale_b = contiguous(DataType::f32, shape.b, args.b.batch, depth, is_one ? 1 : columns);
}

Expression followed_by(const Expression& x, Stage stage, const Shape& shape, const Matrix& d) {
  const auto addend = [&](int64_t batch, int64_t rows, int64_t columns) {
    return contiguous(addend_type(shape), Layout::row, batch, rows, columns);
  };
  switch (stage) {
    case Stage::relu:
      return relu(x);
    case Stage::gelu:
      return gelu(x);
    case Stage::gelu_tanh:
      return gelu_tanh(x);
    case Stage::silu:
      return silu(x);
    case Stage::bias:
      return x + epilogue::per_column(addend(std::max<int64_t>(shape.groups, 1), 1, d.columns));
    case Stage::row_bias:
      return x + epilogue::per_row(addend(1, d.rows, 1));
    case Stage::residual:
      return x + epilogue::matrix(addend(d.batch, d.rows, d.columns));
    case Stage::save:
      break;
  }
  return save(x, d);
}

Expression epilogue_of(const Shape& shape, const Matrix& d) {
  Expression x = epilogue::acc;
  auto stage = shape.epilogue.begin();
  if (shape.gate) {
    Expression gate = epilogue::gate_acc;
    for (; stage != shape.epilogue.end() && (*stage == Stage::bias || *stage == Stage::save);
         ++stage) {
      gate = followed_by(gate, *stage, shape, d);
      x = followed_by(x, *stage, shape, d);
    }
    x = followed_by(gate, *shape.gate, shape, d) * x;
  }
  for (; stage != shape.epilogue.end(); ++stage) x = followed_by(x, *stage, shape, d);
  return x;
}

double multiply_adds_per_second(const Shape& shape, const plan::DeviceDescription& device) {
  const bool is_cut = shape.input == DataType::f32 && shape.precision != Precision::full;
  if (size_of(shape.input) >= 4 && !is_cut) {
    return plan::wide_multiply_adds_per_sm_cycle(device, shape.input) * device.sm_count *
           device.clock_rate;
  }
  // Tensor cores take the same number of bytes a cycle of every other type.
  const int bytes = size_of(shape.input) * (shape.precision == Precision::tf32x3 ? 3 : 1);
  return plan::peak_multiply_adds(device) * size_of(DataType::f16) / bytes;
}

}  // namespace

bool is_same_product(Shape first, const Shape& second) {
  first.family = second.family;
  first.name = second.name;
  first.config = second.config;
  return first == second;
}

DataType addend_type(const Shape& shape) {
  return size_of(shape.output) == 1 ? DataType::bf16 : shape.output;
}

GemmArgs model_of(const Shape& shape) {
  const auto batch_if_along = [&](Groups::Axis axis) {
    return shape.groups > 0 && shape.group_axis == axis ? shape.groups : shape.batch;
  };
  GemmArgs args = {
      .a = contiguous(shape.input, shape.a, shape.batch, shape.m, shape.k),
      .b = contiguous(shape.b_type.value_or(shape.input), shape.b, batch_if_along(Groups::Axis::m),
                      shape.k, shape.n),
      .d = contiguous(shape.output, Layout::row, batch_if_along(Groups::Axis::k), shape.m, shape.n),
      .options = {.max_sms = shape.max_sms,
                  .precision = shape.precision,
                  .fast_accumulation = shape.fast_accumulation,
                  .batch_invariant = shape.batch_invariant}};
  if (shape.weights != WeightFormat::none) {
    Packing packing =
        ops::packing_of({.type = size_of(shape.input) == 2 ? shape.input : DataType::f32},
                        {shape.weights, shape.group_size, shape.has_zeros});
    packing.has_modest_scales = true;
    args.b = packed_matrix(nullptr, packing, shape.k, shape.n, args.b.batch);
  }
  if (shape.scales != Scales::none) add_scales(args, shape);
  if (shape.groups > 0) args.groups = {.count = shape.groups, .axis = shape.group_axis};
  if (shape.gate) {
    args.gate = args.b;
    args.scale_gate = args.scale_b;
  }
  args.epilogue = epilogue_of(shape, args.d);
  return args;
}

double floor_seconds(const Shape& shape, const plan::DeviceDescription& device) {
  if (device.memory_bandwidth <= 0 || device.clock_rate <= 0) return 0;
  GemmArgs args = model_of(shape);
  int64_t bytes = 0;
  ops::for_each_tensor(args, [&](const ConstMatrix& view, ops::Role) {
    const ConstMatrix tensor = ops::storage_of(view);
    bytes += tensor.batch * tensor.rows * tensor.columns * size_of(tensor.type);
  });
  return std::max(tuning::multiply_adds(args) / multiply_adds_per_second(shape, device),
                  static_cast<double>(bytes) / device.memory_bandwidth);
}

}  // namespace tegula::tools
