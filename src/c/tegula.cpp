// The C interface, on top of the C++ one.
#include <tegula/tegula.h>

#include <algorithm>
#include <array>
#include <string>

#include <tegula/weights.hpp>

#include "base/fail.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
struct tegula_plan {
  tegula::GemmArgs args;
  tegula::Plan plan;
  std::string description = plan.describe();
};

// NOLINTNEXTLINE(readability-identifier-naming)
struct tegula_weights : tegula::PackedWeights {};

namespace tegula {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

thread_local std::string last_error;

tegula_status failed(tegula_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Work>
tegula_status guarded(Work work) noexcept {
  static_assert(1 + static_cast<int>(ErrorCode::io) == TEGULA_IO_ERROR);
  try {
    work();
    return TEGULA_OK;
  } catch (const Error& error) {
    return failed(1 + static_cast<int>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return failed(TEGULA_OUT_OF_MEMORY, "the host has no more memory.");
  } catch (const std::exception& error) {
    return failed(TEGULA_INTERNAL_ERROR, error.what());
  }
}

// The choice that a constant of the header stands for. The constants count from `first`.
template <class T, size_t N>
T chosen(const std::array<T, N>& choices, int32_t first, int32_t value, std::string_view name,
         std::string_view range) {
  if (value < first || value >= first + std::ssize(choices))
    fail(invalid, "{} is {}; it must be one of {}.", name, value, range);
  return choices.at(value - first);
}

DataType type_of(tegula_type type, std::string_view name) {
  using enum DataType;
  return chosen(std::array{f16, bf16, f32, f64, e4m3, e5m2, i8, i32, u8}, TEGULA_F16, type, name,
                "TEGULA_F16 to TEGULA_U8");
}

Matrix view_of(const tegula_matrix& m, const char* name, int64_t batch) {
  return {const_cast<void*>(m.data),
          type_of(m.type, name),
          m.rows,
          m.columns,
          m.row_stride,
          m.column_stride,
          batch,
          m.batch_stride};
}

epilogue::Expression epilogue_of(const ConstMatrix& bias, int32_t activation,
                                 const tegula_matrix& d) {
  using epilogue::acc, epilogue::Expression, epilogue::matrix, epilogue::per_column,
      epilogue::per_row, epilogue::per_tensor;
  Expression sum = acc;
  if (bias != ConstMatrix{}) {
    const bool is_row = bias.rows == 1;
    if ((!is_row && bias.rows != d.rows) || (bias.columns != 1 && bias.columns != d.columns)) {
      fail(invalid, "gemm: bias is {} x {} and d is {} x {}; each side must be 1 or that of d.",
           bias.rows, bias.columns, d.rows, d.columns);
    }
    sum = acc + (bias.columns == 1 ? (is_row ? per_tensor(bias) : per_row(bias))
                                   : (is_row ? per_column(bias) : matrix(bias)));
  }
  const std::string_view name =
      chosen(std::array{"", "relu", "gelu", "gelu_tanh", "silu"}, TEGULA_NO_ACTIVATION, activation,
             "activation", "TEGULA_NO_ACTIVATION to TEGULA_SILU");
  return name.empty() ? sum : Expression(name, sum);
}

GemmArgs args_of(const tegula_product* product) {
  if (product == nullptr) fail(invalid, "gemm: product is NULL.");
  const tegula_product& x = *product;
  if (x.size != sizeof(tegula_product)) {
    fail(invalid, "gemm: product.size is {}; it must be {}.\n  Start from TEGULA_PRODUCT_INIT.",
         x.size, sizeof(tegula_product));
  }
  if (x.workspace == nullptr && x.workspace_bytes != 0)
    fail(invalid, "gemm: workspace is NULL, but workspace_bytes is {}.", x.workspace_bytes);
  const auto optional = [&](const tegula_matrix& matrix, const char* name) {
    const bool is_absent = matrix.type == 0 && matrix.data == nullptr;
    return is_absent ? Matrix{} : view_of(matrix, name, x.batch);
  };
  if (x.weights != nullptr && (x.b.type != 0 || x.b.data != nullptr))
    fail(invalid, "gemm: there are both weights and b; leave one out.");
  using enum Precision;
  return {
      .a = view_of(x.a, "a.type", x.batch),
      .b = x.weights != nullptr ? x.weights->view : ConstMatrix(view_of(x.b, "b.type", x.batch)),
      .d = view_of(x.d, "d.type", x.batch),
      .c = optional(x.c, "c.type"),
      .alpha = x.alpha,
      .beta = x.beta,
      .stream = x.stream,
      .workspace = {static_cast<std::byte*>(x.workspace), x.workspace_bytes},
      .options = {.device = x.device != nullptr ? std::optional(Device(x.device)) : std::nullopt,
                  .max_sms = x.max_sms,
                  .precision = chosen(std::array{full, tf32, tf32x3}, TEGULA_FULL, x.precision,
                                      "precision", "TEGULA_FULL to TEGULA_TF32X3"),
                  .fast_accumulation = x.fast_accumulation != 0,
                  .batch_invariant = x.batch_invariant != 0},
      .epilogue = epilogue_of(optional(x.bias, "bias.type"), x.activation, x.d),
      .scale_a = optional(x.scale_a, "scale_a.type"),
      .scale_b = optional(x.scale_b, "scale_b.type")};
}

WeightFormat format_of(int32_t format) {
  using enum WeightFormat;
  return chosen(std::array{int4, int8, e4m3, mxfp4, nvfp4}, TEGULA_WEIGHTS_INT4, format, "format",
                "TEGULA_WEIGHTS_INT4 to TEGULA_WEIGHTS_NVFP4");
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(invalid, "{} is NULL.", name);
  return *pointer;
}

// op(X) of BLAS, which is rows x columns.
Matrix blas_view(char letter, char trans, const void* data, DataType type, int64_t rows,
                 int64_t columns, int64_t leading) {
  const bool is_transposed = std::string_view("TtCc").find(trans) != std::string_view::npos;
  if (!is_transposed && trans != 'N' && trans != 'n')
    fail(invalid, "gemm: trans_{} is {:?}; it must be 'N', 'T' or 'C'.", letter, trans);
  if (is_transposed) std::swap(rows, columns);
  if (leading < std::max<int64_t>(rows, 1)) {
    fail(invalid, "gemm: ld{0} is {1}; it must be at least {2}, since {0} is stored as {3} x {4}.",
         letter, leading, std::max<int64_t>(rows, 1), rows, columns);
  }
  const Matrix stored = {const_cast<void*>(data), type, rows, columns, 1, leading};
  return is_transposed ? stored.transposed() : stored;
}

// What a call changes of its plan that it may not, or null.
const char* difference(const GemmArgs& call, const GemmArgs& planned) {
  const auto differ = [](ConstMatrix x, ConstMatrix y) {
    x.data = y.data = nullptr;
    return x != y;
  };
  const auto settings = [](const GemmOptions& x) {
    return std::tuple(x.device, x.max_sms, x.precision, x.fast_accumulation, x.batch_invariant);
  };
  if (differ(call.a, planned.a) || differ(call.b, planned.b) || differ(call.d, planned.d))
    return "a, b or d";
  if (call.beta != 0 && call.c == ConstMatrix{})
    fail(invalid, "gemm: beta is {}, but there is no c.", call.beta);
  if (call.beta != 0 && differ(call.c, planned.c == ConstMatrix{} ? planned.d : planned.c))
    return "c";
  if (differ(call.scale_a, planned.scale_a) || differ(call.scale_b, planned.scale_b))
    return "scales";
  const auto is_same = [&](const detail::EpilogueStep& x, const detail::EpilogueStep& y) {
    return x.term == y.term && !differ(x.tensor, y.tensor);
  };
  if (!std::ranges::equal(call.epilogue.steps(), planned.epilogue.steps(), is_same))
    return "bias or activation";
  return settings(call.options) != settings(planned.options) ? "options" : nullptr;
}

}  // namespace
}  // namespace tegula

using namespace tegula;  // NOLINT(google-build-using-namespace): C functions cannot be inside it

const char* tegula_last_error() { return last_error.c_str(); }

const char* tegula_version() { return TEGULA_VERSION; }

tegula_status tegula_gemm(char trans_a, char trans_b, int64_t m, int64_t n, int64_t k, double alpha,
                          const void* a, int64_t lda, const void* b, int64_t ldb, double beta,
                          void* c, int64_t ldc, tegula_type input, tegula_type output,
                          void* stream) {
  return guarded([&] {
    if (std::min({m, n, k}) < 0)
      fail(invalid, "gemm: m is {}, n is {} and k is {}; none may be negative.", m, n, k);
    const DataType type = type_of(input, "input");
    const Matrix left = blas_view('a', trans_a, a, type, m, k, lda);
    const Matrix right = blas_view('b', trans_b, b, type, k, n, ldb);
    const Matrix result = blas_view('c', 'N', c, type_of(output, "output"), m, n, ldc);
    gemm({.a = left,
          .b = right,
          .d = result,
          .c = result,
          .alpha = alpha,
          .beta = beta,
          .stream = stream});
  });
}

tegula_status tegula_pack(int32_t format, int64_t batch, const tegula_matrix* codes,
                          const tegula_matrix* scales, const tegula_matrix* zeros,
                          const tegula_matrix* global_scale, void* stream,
                          tegula_weights** weights) {
  return guarded([&] {
    required(weights, "pack: weights") = nullptr;
    const auto optional = [&](const tegula_matrix* part, const char* name) {
      return part != nullptr ? view_of(*part, name, batch) : Matrix{};
    };
    const WeightParts parts = {view_of(required(codes, "pack: codes"), "codes.type", batch),
                               view_of(required(scales, "pack: scales"), "scales.type", batch),
                               optional(zeros, "zeros.type"),
                               optional(global_scale, "global_scale.type")};
    *weights = new tegula_weights{pack(parts, format_of(format), {stream})};
  });
}

tegula_status tegula_quantize(int32_t format, int64_t batch, const tegula_matrix* b,
                              int32_t group_size, int32_t has_zeros, void* stream,
                              tegula_weights** weights) {
  return guarded([&] {
    required(weights, "quantize: weights") = nullptr;
    *weights =
        new tegula_weights{quantize(view_of(required(b, "quantize: b"), "b.type", batch),
                                    {format_of(format), group_size, has_zeros != 0}, {stream})};
  });
}

tegula_status tegula_dequantize(const tegula_weights* weights, const tegula_matrix* out,
                                void* stream) {
  return guarded([&] {
    const ConstMatrix& view = required(weights, "dequantize: weights").view;
    dequantize(view, view_of(required(out, "dequantize: out"), "out.type", view.batch), {stream});
  });
}

size_t tegula_weights_size(const tegula_weights* weights) {
  return weights != nullptr ? weights->bytes() : 0;
}

void tegula_weights_destroy(tegula_weights* weights) { delete weights; }

tegula_status tegula_matmul(const tegula_product* product) {
  return guarded([&] { gemm(args_of(product)); });
}

tegula_status tegula_plan_create(const tegula_product* product, tegula_plan** plan) {
  return guarded([&] {
    if (plan == nullptr) fail(invalid, "gemm: plan is NULL; it must point to a tegula_plan*.");
    *plan = nullptr;
    const GemmArgs args = args_of(product);
    *plan = new tegula_plan{args, Plan(args)};
  });
}

tegula_status tegula_plan_run(const tegula_plan* plan, const tegula_product* product) {
  return guarded([&] {
    if (plan == nullptr) fail(invalid, "gemm: plan is NULL.");
    const GemmArgs call = args_of(product);
    if (const char* changed = difference(call, plan->args)) {
      fail(invalid,
           "gemm: the product differs from its plan in {}.\n  Only data, alpha, beta, stream and "
           "workspace may change.",
           changed);
    }
    plan->plan.run({.a = call.a.data,
                    .b = call.b.data,
                    .d = call.d.data,
                    .c = call.c.data,
                    .alpha = call.alpha,
                    .beta = call.beta,
                    .stream = call.stream,
                    .workspace = call.workspace,
                    .epilogue = call.epilogue,
                    .scale_a = static_cast<const float*>(call.scale_a.data),
                    .scale_b = static_cast<const float*>(call.scale_b.data)});
  });
}

size_t tegula_plan_workspace_size(const tegula_plan* plan) {
  return plan != nullptr ? plan->plan.workspace_size() : 0;
}

const char* tegula_plan_describe(const tegula_plan* plan) {
  return plan != nullptr ? plan->description.c_str() : "";
}

void tegula_plan_destroy(tegula_plan* plan) { delete plan; }
