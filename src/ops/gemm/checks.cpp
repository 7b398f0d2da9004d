#include "ops/gemm/checks.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fail.hpp"
#include "ops/epilogue/expression.hpp"
#include "ops/overlap.hpp"
#include "ops/weights/checks.hpp"

namespace tegula::ops {
namespace {

using Axis = Groups::Axis;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
constexpr ErrorCode unsupported = ErrorCode::unsupported;
// No address space is larger, and offsets within it are safe to add and multiply.
constexpr double max_span_bytes = 0x1p56;

// "x, y or z", without repeats.
std::string one_of(std::vector<std::string> choices) {
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  std::string text = choices.front();
  for (size_t i = 1; i < choices.size(); ++i) {
    text += (i + 1 < choices.size() ? ", " : " or ") + choices[i];
  }
  return text;
}

void check_view(const char* name, const ConstMatrix& matrix) {
  check_plain_view("gemm", name, matrix);
}

// B or the gate.
void check_weights(const char* name, const ConstMatrix& matrix) {
  (matrix.packing ? check_packed_view : check_plain_view)("gemm", name, matrix);
}

void check_packed_product(const GemmArgs& args) {
  if (size_of(args.a.type) != 2) {
    fail(unsupported, "gemm: a is {} and b is packed; a must be f16 or bf16.",
         to_string(args.a.type));
  }
  if (is_grouped(args, Axis::k))
    fail(unsupported, "gemm: b is packed, and cannot be cut into groups along k.");
}

void check_types(const GemmArgs& args) {
  const DataType input = args.a.type;
  if (args.b.packing) {
    check_packed_product(args);
  } else if (args.b.type != input && !(detail::is_fp8(input) && detail::is_fp8(args.b.type))) {
    fail(unsupported, "gemm: a is {} and b is {}; they must have one type, or both be FP8.",
         to_string(input), to_string(args.b.type));
  }
  if (detail::is_product(input, args.d.type)) return;
  std::vector<std::string> outputs;
  using enum DataType;
  for (const DataType type : {f16, bf16, f32, f64, e4m3, e5m2, i32}) {
    if (detail::is_product(input, type)) outputs.emplace_back(to_string(type));
  }
  if (outputs.empty()) {
    fail(unsupported, "gemm: a and b are {}; they must be f16, bf16, f32, f64, e4m3, e5m2 or i8.",
         to_string(input));
  }
  fail(unsupported, "gemm: d is {}; for {} inputs it must be {}.", to_string(args.d.type),
       to_string(input), one_of(outputs));
}

void check_same_type(const char* name, const ConstMatrix& matrix, const char* model_name,
                     const ConstMatrix& model) {
  if (matrix.type != model.type) {
    fail(unsupported, "gemm: {} is {} and {} is {}; they must have one type.", name,
         to_string(matrix.type), model_name, to_string(model.type));
  }
}

// The same extents and batch.
void check_alike(const char* name, const ConstMatrix& matrix, const char* model_name,
                 const ConstMatrix& model) {
  (model.packing ? check_weights : check_view)(name, matrix);
  if (matrix.rows != model.rows || matrix.columns != model.columns || matrix.batch != model.batch) {
    fail(invalid, "gemm: {} is {}, but {} is {}.\n  They must have one shape.", name,
         shape_of(matrix), model_name, shape_of(model));
  }
}

void check_extents(const char* name, const ConstMatrix& matrix, int64_t rows, int64_t columns,
                   const GemmArgs& args) {
  if (matrix.rows == rows && matrix.columns == columns) return;
  const std::string of_b =
      &matrix == &args.b ? "" : fmt::format(" and b is {} x {}", args.b.rows, args.b.columns);
  fail(invalid, "gemm: {} is {} x {}, but a{} is {} x {}{}.\n  It must be {} x {}.", name,
       matrix.rows, matrix.columns, args.a_rows ? "[a_rows]" : "", rows_of(args), args.a.columns,
       of_b, rows, columns);
}

// An input has one matrix for all, or one for each group or entry of the batch.
void check_batch(const char* name, const ConstMatrix& matrix, const GemmArgs& args) {
  if (matrix.batch == 1 || matrix.batch == entries_of(args)) return;
  if (args.groups) {
    fail(invalid,
         "gemm: {} is {}, but there are {} offsets.\n  Give it a matrix for each group, or one "
         "for all.",
         name, shape_of(matrix), args.groups->count);
  }
  fail(invalid,
       "gemm: {}.batch is {} and d.batch is {}.\n  Make them equal, or pass 1 to broadcast.", name,
       matrix.batch, args.d.batch);
}

void check_shape(const char* name, const ConstMatrix& matrix, int64_t rows, int64_t columns,
                 const GemmArgs& args) {
  check_extents(name, matrix, rows, columns, args);
  check_batch(name, matrix, args);
}

// The groups divide it between them.
void check_single(const char* name, const ConstMatrix& matrix, const char* axis) {
  if (matrix.batch != 1) {
    fail(invalid, "gemm: {} is {}; with groups along {} it must be one matrix, which they divide.",
         name, shape_of(matrix), axis);
  }
}

void check_groups(const Groups& groups, const GemmArgs& args) {
  if (groups.count < 0 || groups.count > max_groups) {
    fail(invalid, "gemm: groups.count is {}; it must be from 0 to {}.", groups.count, max_groups);
  }
  if (reinterpret_cast<uintptr_t>(groups.offsets) % sizeof(int32_t) != 0) {
    fail(invalid, "gemm: groups.offsets is {}; elements of i32 need a multiple of 4 bytes.",
         static_cast<const void*>(groups.offsets));
  }
  if (groups.axis == Axis::m) {
    check_single("a", args.a, "m");
    check_single("d", args.d, "m");
    if (reads_c(args)) check_single("c", args.c, "m");
  } else if (groups.axis == Axis::k) {
    check_single("a", args.a, "k");
    check_single("b", args.b, "k");
    if (args.d.batch != groups.count) {
      fail(invalid,
           "gemm: d is {}, but there are {} offsets.\n  With groups along k it needs a matrix for "
           "each.",
           shape_of(args.d), groups.count);
    }
  } else {
    fail(invalid, "gemm: groups.axis is {}; it must be Groups::Axis::m or Groups::Axis::k.",
         static_cast<int>(groups.axis));
  }
}

void check_c(const GemmArgs& args) {
  if (is_absent(args.c)) {
    fail(invalid, "gemm: beta is {}, but there is no c.\n  To add to d, pass d as c too.",
         args.beta);
  }
  check_same_type("c", args.c, "d", args.d);
  check_shape("c", args.c, rows_of(args), args.b.columns, args);
}

void check_output(const char* name, const ConstMatrix& output) {
  if (!is_empty(output) && overlaps_itself(output)) {
    fail(invalid,
         "gemm: {} overlaps itself: it is {} with strides {}, {} and {} (row, column, batch).\n"
         "  Each element needs a place of its own; is the leading dimension too small?",
         name, shape_of(output), output.row_stride, output.column_stride, output.batch_stride);
  }
}

void check_gate(const GemmArgs& args) {
  const auto& steps = epilogue_of(args).steps();
  const bool is_read = std::ranges::count(steps, Term::gate_acc, &Step::term) > 0;
  if (!is_gated(args)) {
    if (is_read) fail(invalid, "gemm: the epilogue reads gate_acc, but there is no gate.");
    return;
  }
  Packing of_gate = args.gate.packing;
  of_gate.has_modest_scales = args.b.packing.has_modest_scales;
  if (of_gate != args.b.packing) {
    fail(unsupported, "gemm: gate is {} and b is {}; they must be alike.",
         name_of(args.gate.packing), name_of(args.b.packing));
  }
  check_same_type("gate", args.gate, "b", args.b);
  check_alike("gate", args.gate, "b", args.b);
  if (args.b.packing && args.b.batch > 1 &&
      (args.b.batch_stride == 0) != (args.gate.batch_stride == 0))
    fail(unsupported, "gemm: of a packed gate and b, both or neither may repeat one matrix.");
  if (!is_read) {
    fail(invalid,
         "gemm: there is a gate, but the epilogue never reads gate_acc.\n  Write one such as "
         "gelu(gate_acc) * acc, or none for silu(gate_acc) * acc.");
  }
  if (args.b.columns > max_extent / 2) {
    fail(invalid, "gemm: b.columns is {}; with a gate it must be at most {}.", args.b.columns,
         max_extent / 2);
  }
}

// `lines` are A's rows or B's columns. Both arguments have one row for each, and columns along K.
bool scales_fit(const ConstMatrix& scales, const ConstMatrix& lines) {
  const auto fits = [](int64_t count, int64_t extent) {
    return count == 1 || count == scale_blocks(extent);
  };
  return (scales.rows == lines.rows || fits(scales.rows, lines.rows)) &&
         fits(scales.columns, lines.columns);
}

std::string scale_counts(int64_t extent, bool is_k) {
  const std::string blocks = std::to_string(scale_blocks(extent));
  return one_of({"1", blocks, is_k ? blocks : std::to_string(extent)});
}

[[noreturn]] void refuse_scales(const char* name, const ConstMatrix& scales,
                                const ConstMatrix& operand, bool rows_are_k) {
  fail(invalid,
       "gemm: scale_{0} is {1} x {2}, but {0} is {3} x {4}.\n  Its rows must number {5}, and its "
       "columns {6}.",
       name, scales.rows, scales.columns, operand.rows, operand.columns,
       scale_counts(operand.rows, rows_are_k), scale_counts(operand.columns, !rows_are_k));
}

void check_scale_view(const char* name, const ConstMatrix& scales, const GemmArgs& args) {
  if (size_of(args.a.type) != 1) {
    fail(unsupported,
         "gemm: there is a {}, but a and b are {}; scales are for e4m3, e5m2 and i8.\n  Multiply "
         "by it in the epilogue.",
         name, to_string(args.a.type));
  }
  if (scales.type != DataType::f32) {
    fail(unsupported, "gemm: {} is {}; it must be f32.", name, to_string(scales.type));
  }
  check_view(name, scales);
  check_batch(name, scales, args);
}

void check_scales(const GemmArgs& args) {
  if (!is_absent(args.scale_a)) {
    check_scale_view("scale_a", args.scale_a, args);
    const ConstMatrix a = {.rows = rows_of(args), .columns = args.a.columns};
    if (!scales_fit(args.scale_a, a)) refuse_scales("a", args.scale_a, a, false);
  }
  if (!is_absent(args.scale_b)) {
    check_scale_view("scale_b", args.scale_b, args);
    if (!scales_fit(args.scale_b.transposed(), args.b.transposed())) {
      refuse_scales("b", args.scale_b, args.b, true);
    }
  }
  const bool needs_scale_gate = is_gated(args) && !is_absent(args.scale_b);
  if (is_absent(args.scale_gate)) {
    if (needs_scale_gate) fail(invalid, "gemm: there is a gate and a scale_b, but no scale_gate.");
    return;
  }
  if (!needs_scale_gate) {
    fail(invalid, "gemm: there is a scale_gate, but no {}.", is_gated(args) ? "scale_b" : "gate");
  }
  check_scale_view("scale_gate", args.scale_gate, args);
  if (args.scale_gate.rows != args.scale_b.rows ||
      args.scale_gate.columns != args.scale_b.columns) {
    fail(invalid, "gemm: scale_gate is {}, but scale_b is {}.\n  They must have the same extents.",
         shape_of(args.scale_gate), shape_of(args.scale_b));
  }
}

void check_total(const Step& step, const GemmArgs& args) {
  const char* const name = facts_of(step.term).name;
  const DataType type = args.d.type == DataType::f64 ? DataType::f64 : DataType::f32;
  if (step.tensor.type != type) {
    fail(unsupported, "gemm: {} is {}; with d of {} it must be {}.", name,
         to_string(step.tensor.type), to_string(args.d.type), to_string(type));
  }
  ConstMatrix like = args.d;
  (is_of_rows(step.term) ? like.columns : like.rows) = 1;
  check_alike(name, step.tensor, is_of_rows(step.term) ? "a column of d" : "a row of d", like);
  check_output(name, step.tensor);
  if (!is_of_rows(step.term) && is_grouped(args, Axis::m)) {
    fail(unsupported,
         "gemm: {} would cross the groups of rows.\n  Multiply a row of ones by d, in groups along "
         "k.",
         name);
  }
  if (args.options.batch_invariant)
    fail(unsupported, "gemm: the order of {} depends on the tile, so it is not batch-invariant.",
         name);
}

void check_epilogue(const GemmArgs& args) {
  for (const Step& step : args.epilogue.steps()) {
    const char* const name = facts_of(step.term).name;
    const ConstMatrix& tensor = step.tensor;
    if (step.term == Term::save) {
      if (!detail::is_float(tensor.type) && !detail::is_fp8(tensor.type))
        fail(unsupported, "gemm: save is {}; it must have a floating-point type.",
             to_string(tensor.type));
      check_alike(name, tensor, "d", args.d);
      check_output(name, tensor);
    } else if (is_total(step.term)) {
      check_total(step, args);
    } else if (reads_tensor(step.term)) {
      check_view(name, tensor);
      const bool is_matrix = step.term == Term::matrix;
      check_shape(name, tensor, is_matrix || step.term == Term::per_row ? args.d.rows : 1,
                  is_matrix || step.term == Term::per_column ? args.d.columns : 1, args);
    }
  }
}

void check_integer_factor(const char* name, double factor) {
  if (factor != std::trunc(factor) || factor < INT32_MIN || factor > INT32_MAX) {
    fail(invalid,
         "gemm: {} is {}; with d of i32 it must be a 32-bit integer.\n  To scale by a fraction, "
         "give d a floating-point type.",
         name, factor);
  }
}

void check_integer_product(const GemmArgs& args) {
  const auto refuse = [](const char* feature) {
    fail(unsupported, "gemm: d is i32; with {} it must have a floating-point type.", feature);
  };
  if (is_gated(args)) refuse("a gate");
  if (is_scaled(args)) refuse("scales");
  if (!args.epilogue.steps().empty()) refuse("an epilogue");
  check_integer_factor("alpha", args.alpha);
  check_integer_factor("beta", args.beta);
}

void check_options(const GemmOptions& options) {
  if (options.precision < Precision::full || options.precision > Precision::tf32x3) {
    fail(invalid, "gemm: options.precision is {}; it must be Precision::full, tf32 or tf32x3.",
         static_cast<int>(options.precision));
  }
  if (options.max_sms < 0) {
    fail(invalid, "gemm: options.max_sms is {}; it must be positive, or 0 for all.",
         options.max_sms);
  }
}

}  // namespace

std::string shape_of(const ConstMatrix& matrix) {
  const std::string extents = fmt::format("{} x {}", matrix.rows, matrix.columns);
  return matrix.batch == 1 ? extents : fmt::format("a batch of {} of {}", matrix.batch, extents);
}

void check_plain_view(const char* caller, const char* name, const ConstMatrix& matrix) {
  if (matrix.packing)
    fail(unsupported, "{}: {} is packed, and must be an ordinary matrix.", caller, name);
  double elements = 1;
  double span = 0;
  const auto check_dimension = [&](const char* field, int64_t extent, int64_t stride) {
    if (extent < 0 || extent > max_extent) {
      fail(invalid, "{}: {}.{} is {}; it must be from 0 to {}.", caller, name, field, extent,
           max_extent);
    }
    elements *= static_cast<double>(extent);
    if (extent > 1) span += std::abs(static_cast<double>(stride)) * static_cast<double>(extent - 1);
  };
  check_dimension("rows", matrix.rows, matrix.row_stride);
  check_dimension("columns", matrix.columns, matrix.column_stride);
  check_dimension("batch", matrix.batch, matrix.batch_stride);

  const int bytes = size_of(matrix.type);
  if (bytes == 0) fail(unsupported, "{}: {} has an unknown type.", caller, name);
  if (std::max(elements, span) * bytes > max_span_bytes) {
    fail(invalid,
         "{}: {} is {} with strides {}, {} and {} (row, column, batch), which is more than 2^56 "
         "bytes.\n  Strides count elements.",
         caller, name, shape_of(matrix), matrix.row_stride, matrix.column_stride,
         matrix.batch_stride);
  }
  if (reinterpret_cast<uintptr_t>(matrix.data) % bytes != 0) {
    fail(invalid, "{}: {}.data is {}; elements of {} need a multiple of {} bytes.", caller, name,
         matrix.data, to_string(matrix.type), bytes);
  }
}

void check_typed_view(const char* caller, const char* name, const ConstMatrix& matrix,
                      bool has_its_type, std::string_view types) {
  check_plain_view(caller, name, matrix);
  if (!has_its_type)
    fail(unsupported, "{}: {} is {}; it must be {}.", caller, name, to_string(matrix.type), types);
}

void check_description(const GemmArgs& args) {
  if (args.a.packing) fail(unsupported, "gemm: a is packed; only b and the gate may be.");
  check_types(args);
  check_view("a", args.a);
  check_weights("b", args.b);
  check_view("d", args.d);
  if (reads_c(args)) check_view("c", args.c);
  if (args.a_rows) check_view("a_rows", row_major(args.a_rows->data(), rows_of(args), 1));
  if (args.groups) check_groups(*args.groups, args);
  check_batch("a", args.a, args);
  check_shape("b", args.b, args.a.columns, args.b.columns, args);
  check_extents("d", args.d, rows_of(args), args.b.columns, args);
  if (reads_c(args) && !writes_nothing(args)) check_c(args);
  check_gate(args);
  check_scales(args);
  check_epilogue(args);
  check_output("d", args.d);
  if (args.d.type == DataType::i32) check_integer_product(args);
  check_options(args.options);
}

}  // namespace tegula::ops
