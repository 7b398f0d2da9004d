#include "ops/gemm_checks.hpp"

#include <cmath>

#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "ops/epilogue.hpp"
#include "ops/overlap.hpp"

namespace tegula::ops {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
// No address space is larger, and offsets within it are safe to add and multiply.
constexpr double max_span_bytes = 0x1p56;

std::string shape_of(const ConstMatrix& matrix) {
  const std::string extents = fmt::format("{} x {}", matrix.rows, matrix.columns);
  return matrix.batch == 1 ? extents : fmt::format("a batch of {} of {}", matrix.batch, extents);
}

void check_view(const char* name, const ConstMatrix& matrix) {
  double elements = 1;
  double span = 0;
  const auto check_dimension = [&](const char* field, int64_t extent, int64_t stride) {
    if (extent < 0 || extent > max_extent) {
      fail(invalid, "gemm: {}.{} is {}; it must be from 0 to {}.", name, field, extent, max_extent);
    }
    elements *= static_cast<double>(extent);
    span += std::abs(static_cast<double>(stride)) * static_cast<double>(extent - 1);
  };
  check_dimension("rows", matrix.rows, matrix.row_stride);
  check_dimension("columns", matrix.columns, matrix.column_stride);
  check_dimension("batch", matrix.batch, matrix.batch_stride);

  const int bytes = size_of(matrix.type);
  if (elements > 0 && std::max(elements, span) * bytes > max_span_bytes) {
    fail(invalid,
         "gemm: {} is {} with strides {}, {} and {} (row, column, batch), which is more than 2^56 "
         "bytes.\n  Strides count elements.",
         name, shape_of(matrix), matrix.row_stride, matrix.column_stride, matrix.batch_stride);
  }
  if (reinterpret_cast<uintptr_t>(matrix.data) % bytes != 0) {
    fail(invalid, "gemm: {}.data is {}; elements of {} need a multiple of {} bytes.", name,
         matrix.data, to_string(matrix.type), bytes);
  }
}

void check_types(const GemmArgs& args) {
  const DataType input = args.a.type;
  if (args.b.type != input) {
    fail(ErrorCode::unsupported, "gemm: a is {} and b is {}; they must have one type.",
         to_string(input), to_string(args.b.type));
  }
  if (detail::is_product(input, args.d.type)) return;
  std::string outputs;
  for (const DataType type :
       {DataType::f16, DataType::bf16, DataType::f32, DataType::f64, DataType::i32}) {
    if (!detail::is_product(input, type)) continue;
    outputs += fmt::format("{}{}", outputs.empty() ? "" : " or ", to_string(type));
  }
  if (outputs.empty()) {
    fail(ErrorCode::unsupported,
         "gemm: a and b are {}; they must be f16, bf16, f32, f64, e4m3, e5m2 or i8.",
         to_string(input));
  }
  fail(ErrorCode::unsupported, "gemm: d is {}; for {} inputs it must be {}.",
       to_string(args.d.type), to_string(input), outputs);
}

void check_integer_factor(const char* name, double factor) {
  if (factor != std::trunc(factor) || factor < INT32_MIN || factor > INT32_MAX) {
    fail(invalid,
         "gemm: {} is {}; with d of i32 it must be a 32-bit integer.\n  To scale by a fraction, "
         "give d a floating-point type.",
         name, factor);
  }
}

void check_shape(const char* name, const ConstMatrix& matrix, int64_t rows, int64_t columns,
                 const GemmArgs& args) {
  if (matrix.rows != rows || matrix.columns != columns) {
    fail(invalid, "gemm: {} is {} x {}, but a is {} x {} and b is {} x {}.\n  It must be {} x {}.",
         name, matrix.rows, matrix.columns, args.a.rows, args.a.columns, args.b.rows,
         args.b.columns, rows, columns);
  }
  if (matrix.batch != 1 && matrix.batch != args.d.batch) {
    fail(invalid,
         "gemm: {}.batch is {} and d.batch is {}.\n  Make them equal, or pass 1 to broadcast.",
         name, matrix.batch, args.d.batch);
  }
}

void check_c(const GemmArgs& args) {
  if (args.c == ConstMatrix{}) {
    fail(invalid, "gemm: beta is {}, but there is no c.\n  To add to d, pass d as c too.",
         args.beta);
  }
  if (args.c.type != args.d.type) {
    fail(ErrorCode::unsupported, "gemm: c is {} and d is {}; they must have one type.",
         to_string(args.c.type), to_string(args.d.type));
  }
  check_view("c", args.c);
  check_shape("c", args.c, args.a.rows, args.b.columns, args);
}

// Strides of extent 1 do not matter.
bool is_same_view(const ConstMatrix& c, const ConstMatrix& d) {
  return c.data == d.data && c.batch == d.batch && (d.rows == 1 || c.row_stride == d.row_stride) &&
         (d.columns == 1 || c.column_stride == d.column_stride) &&
         (d.batch == 1 || c.batch_stride == d.batch_stride);
}

void check_epilogue(const GemmArgs& args) {
  if (args.d.type == DataType::i32 && !args.epilogue.steps().empty()) {
    fail(ErrorCode::unsupported, "gemm: d is i32; with an epilogue it must be f16, bf16 or f32.");
  }
  for (const Step& step : args.epilogue.steps()) {
    if (!reads_tensor(step)) continue;
    const char* const name = name_of(step.kind);
    const ConstMatrix& tensor = step.tensor;
    if (size_of(tensor.type) == 0) {
      fail(ErrorCode::unsupported, "gemm: the epilogue's {} has an unknown type.", name);
    }
    check_view(name, tensor);
    const bool is_matrix = step.kind == Step::Kind::matrix;
    check_shape(name, tensor, is_matrix || step.kind == Step::Kind::per_row ? args.d.rows : 1,
                is_matrix || step.kind == Step::Kind::per_column ? args.d.columns : 1, args);
  }
}

// Calls visit(name, matrix) for each that the product reads.
template <class Visit>
void for_each_input(const GemmArgs& args, Visit visit) {
  if (reads_operands(args)) {
    visit("a", args.a);
    visit("b", args.b);
  }
  if (reads_c(args)) visit("c", args.c);
  for (const Step& step : args.epilogue.steps()) {
    if (reads_tensor(step)) visit(name_of(step.kind), step.tensor);
  }
}

void check_not_null(const char* name, const ConstMatrix& matrix) {
  if (matrix.data == nullptr) {
    fail(invalid, "gemm: {}.data is null, though it is {} and the product uses it.", name,
         shape_of(matrix));
  }
}

void check_apart_from_workspace(const char* name, const ConstMatrix& matrix, const GemmArgs& args) {
  const auto bytes = static_cast<int64_t>(args.workspace.size());
  const auto* start = reinterpret_cast<const int8_t*>(args.workspace.data());
  if (bytes > 0 && overlap(matrix, row_major(start, 1, bytes))) {
    fail(invalid, "gemm: workspace overlaps {}.\n  Give it memory of its own.", name);
  }
}

std::string place_of(const runtime::Backend* owner) {
  return owner != nullptr ? "on " + owner->name() : "in host memory";
}

}  // namespace

void check_description(const GemmArgs& args) {
  check_types(args);
  check_view("a", args.a);
  check_view("b", args.b);
  check_view("d", args.d);
  check_shape("a", args.a, args.a.rows, args.a.columns, args);
  check_shape("b", args.b, args.a.columns, args.b.columns, args);
  check_shape("d", args.d, args.a.rows, args.b.columns, args);
  if (reads_c(args) && !is_empty(args.d)) check_c(args);
  check_epilogue(args);

  if (!is_empty(args.d) && overlaps_itself(args.d)) {
    fail(invalid,
         "gemm: d overlaps itself: it is {} with strides {}, {} and {} (row, column, batch).\n"
         "  Each element needs a place of its own; is the leading dimension too small?",
         shape_of(args.d), args.d.row_stride, args.d.column_stride, args.d.batch_stride);
  }
  if (args.d.type == DataType::i32) {
    check_integer_factor("alpha", args.alpha);
    check_integer_factor("beta", args.beta);
  }
  if (const Precision precision = args.options.precision;
      precision != Precision::full && precision != Precision::tf32) {
    fail(invalid, "gemm: options.precision is {}; it must be Precision::full or Precision::tf32.",
         static_cast<int>(precision));
  }
  if (args.options.max_sms < 0) {
    fail(invalid, "gemm: options.max_sms is {}; it must be positive, or 0 for all.",
         args.options.max_sms);
  }
}

void check_pointers(const GemmArgs& args) {
  check_not_null("d", args.d);
  check_apart_from_workspace("d", args.d, args);
  for_each_input(args, [&](const char* name, const ConstMatrix& matrix) {
    check_not_null(name, matrix);
    check_apart_from_workspace(name, matrix, args);
    if (&matrix == &args.c && is_same_view(args.c, args.d)) return;
    if (overlap(args.d, matrix)) {
      fail(invalid,
           "gemm: d (at {}) overlaps {} (at {}).\n  Give d memory of its own; it may only be "
           "exactly c.",
           args.d.data, name, matrix.data);
    }
  });
}

runtime::Backend& device_of(const GemmArgs& args) {
  const char* first = nullptr;
  runtime::Backend* owner = nullptr;
  const auto locate = [&](const char* name, const void* pointer) {
    if (pointer == nullptr) return;
    runtime::Backend* const here = backends::owner_of(pointer);
    if (first == nullptr) {
      first = name;
      owner = here;
    } else if (here != owner) {
      fail(invalid, "gemm: {} is {}, but {} is {}.\n  Copy them to one device.", name,
           place_of(here), first, place_of(owner));
    }
  };
  locate("d", args.d.data);
  for_each_input(args,
                 [&](const char* name, const ConstMatrix& matrix) { locate(name, matrix.data); });
  if (!args.workspace.empty()) locate("workspace", args.workspace.data());

  if (!args.options.device) {
    if (first == nullptr) return Device::preferred().backend();
    return owner != nullptr ? *owner : backends::for_host_data();
  }
  runtime::Backend& chosen = args.options.device->backend();
  if (first != nullptr && owner != (chosen.uses_host_memory() ? nullptr : &chosen)) {
    fail(invalid,
         "gemm: options.device is {}, but {} is {}.\n  Copy the data there, or leave the option "
         "out.",
         chosen.name(), first, place_of(owner));
  }
  return chosen;
}

}  // namespace tegula::ops
