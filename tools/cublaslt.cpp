#include <algorithm>
#include <array>

#include <cublasLt.h>

#include "backends/cuda/timing.hpp"
#include "base/fail.hpp"
#include "base/shared_library.hpp"
#include "ops/epilogue/expression.hpp"
#include "tools/baseline.hpp"
#include "tools/gate_kernel.hpp"

namespace tegula::tools {
namespace {

using tuning::Contender;

constexpr size_t workspace_bytes = size_t{64} << 20;
constexpr int most_algorithms = 16;
// What its heuristic assumes of every matrix.
constexpr int64_t alignment = 256;

SharedLibrary open_library() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  try {
    return SharedLibrary(name);
  } catch (const Error&) {
    return SharedLibrary(TEGULA_CUDA_ROOT "/lib64/" + name);
  }
}

#define TEGULA_CUBLASLT(name) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
  decltype(&cublasLt##name) name = library.find<decltype(&cublasLt##name)>("cublasLt" #name)

struct Api {
  SharedLibrary library = open_library();
  // NOLINTBEGIN(readability-identifier-naming)
  TEGULA_CUBLASLT(Create);
  TEGULA_CUBLASLT(Destroy);
  TEGULA_CUBLASLT(GetVersion);
  TEGULA_CUBLASLT(GetStatusString);
  TEGULA_CUBLASLT(Matmul);
  TEGULA_CUBLASLT(MatmulAlgoGetHeuristic);
  TEGULA_CUBLASLT(MatmulDescCreate);
  TEGULA_CUBLASLT(MatmulDescDestroy);
  TEGULA_CUBLASLT(MatmulDescSetAttribute);
  TEGULA_CUBLASLT(MatmulPreferenceCreate);
  TEGULA_CUBLASLT(MatmulPreferenceDestroy);
  TEGULA_CUBLASLT(MatmulPreferenceSetAttribute);
  TEGULA_CUBLASLT(MatrixLayoutCreate);
  TEGULA_CUBLASLT(MatrixLayoutDestroy);
  TEGULA_CUBLASLT(MatrixLayoutSetAttribute);

  // NOLINTEND(readability-identifier-naming)

  void check(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fail(ErrorCode::device_fault, "cuBLASLt: {}.", GetStatusString(status));
  }

  template <class T, class... Parameters, class... Args>
  std::shared_ptr<T> make(cublasStatus_t (*create)(T**, Parameters...),
                          cublasStatus_t (*destroy)(T*), Args... args) const {
    T* object = nullptr;
    check(create(&object, args...));
    return {object, destroy};
  }

  template <class Setter, class Object, class Attribute, class Value>
  void set(Setter setter, const Object& object, Attribute attribute, Value value) const {
    check(setter(object.get(), attribute, &value, sizeof(value)));
  }
};

// Never destroyed, so that the library is not unloaded under its own exit handlers.
const Api& api() {
  static const auto* const instance = new Api;
  return *instance;
}

cudaDataType_t cuda_type(DataType type) {
  // In the order of DataType.
  constexpr std::array types = {CUDA_R_16F,     CUDA_R_16BF,    CUDA_R_32F, CUDA_R_64F,
                                CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,  CUDA_R_32I};
  return types.at(static_cast<size_t>(type));
}

struct Arithmetic {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  const void* one;
};

Arithmetic arithmetic_of(const Shape& shape) {
  static constexpr double f64_one = 1;
  static constexpr float f32_one = 1;
  static constexpr int32_t i32_one = 1;
  if (shape.input == DataType::f64) return {CUBLAS_COMPUTE_64F, CUDA_R_64F, &f64_one};
  if (shape.input == DataType::i8) return {CUBLAS_COMPUTE_32I, CUDA_R_32I, &i32_one};
  const bool is_tf32 = shape.precision == Precision::tf32;
  return {is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F, &f32_one};
}

// cuBLASLt's matrices are column-major, and a row-major one is its own transpose to them. So it
// computes D' = B' A', and is told to transpose the operands that we hold column-major.
auto layout_of(DataType type, Layout layout, int64_t batch, int64_t rows, int64_t columns) {
  const int64_t contiguous = layout == Layout::row ? columns : rows;
  const int64_t other = layout == Layout::row ? rows : columns;
  auto result = api().make(api().MatrixLayoutCreate, api().MatrixLayoutDestroy, cuda_type(type),
                           contiguous, other, contiguous);
  if (batch > 1) {
    const auto setter = api().MatrixLayoutSetAttribute;
    api().set(setter, result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
    api().set(setter, result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }
  return result;
}

cublasLtEpilogue_t epilogue_of(const Shape& shape) {
  const auto has = [&](Stage stage) { return std::ranges::count(shape.epilogue, stage) > 0; };
  const bool has_bias = has(Stage::bias);
  if (has(Stage::relu)) return has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (has(Stage::gelu_tanh)) return has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

using Operation = std::shared_ptr<cublasLtMatmulDescOpaque_t>;

// Its A is our B. Its rows of D, which a bias runs along, are our columns.
Operation operation_of(const Shape& shape, const Arithmetic& arithmetic) {
  const auto op = [](Layout layout) { return layout == Layout::row ? CUBLAS_OP_N : CUBLAS_OP_T; };
  Operation result = api().make(api().MatmulDescCreate, api().MatmulDescDestroy, arithmetic.compute,
                                arithmetic.scale);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    api().set(api().MatmulDescSetAttribute, result, attribute, value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, op(shape.b));
  set(CUBLASLT_MATMUL_DESC_TRANSB, op(shape.a));
  set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, shape.max_sms);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(shape));
  if ((epilogue_of(shape) & CUBLASLT_EPILOGUE_BIAS) != 0) {
    set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, cuda_type(addend_type(shape)));
  }
  if (detail::is_fp8(shape.input)) {
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<int8_t>(shape.fast_accumulation));
  }
  if (shape.scales == Scales::row) {
#if CUBLAS_VERSION >= 120900
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
#else
    return nullptr;
#endif
  }
  return result;
}

// The operation holds the addresses of the bias and the scales, which differ from call to call.
void point_at(const Operation& operation, const GemmArgs& args) {
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const void* pointer) {
    if (pointer != nullptr) api().set(api().MatmulDescSetAttribute, operation, attribute, pointer);
  };
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, args.scale_b.data);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, args.scale_a.data);
  for (const ops::Step& step : args.epilogue.steps()) {
    if (reads_tensor(step.term)) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, step.tensor.data);
  }
}

// Whether B and the gate are the two halves of one matrix, which one product can take.
bool are_halves(const Shape& shape, const GemmArgs& args) {
  const int64_t bytes = shape.k * shape.n * size_of(shape.input);
  return shape.batch == 1 && shape.b == Layout::col && shape.scales == Scales::none &&
         args.gate.data == static_cast<const std::byte*>(args.b.data) + bytes;
}

class CublasLt final : public Baseline {
 public:
  explicit CublasLt(Device device)
      : context_(device),
        handle_(api().make(api().Create, api().Destroy)),
        workspace_(device, workspace_bytes) {}

  std::string name() const override {
    const size_t version = api().GetVersion();
    return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  std::vector<Contender> algorithms(const Shape& shape,
                                    const tuning::Workbench& workbench) override {
    return shape.gate ? gated_products(shape, workbench) : products(shape, workbench.args());
  }

 private:
  std::vector<Contender> products(const Shape& shape, const GemmArgs& example) {
    const Arithmetic arithmetic = arithmetic_of(shape);
    const Operation operation = operation_of(shape, arithmetic);
    if (!operation) return {};
    point_at(operation, example);
    const auto a = layout_of(shape.input, shape.a, shape.batch, shape.m, shape.k);
    const auto b =
        layout_of(shape.b_type.value_or(shape.input), shape.b, shape.batch, shape.k, shape.n);
    // Beta is 0, so C is never read. It must have a type of 16 bits or more all the same.
    const auto c = layout_of(addend_type(shape), Layout::row, shape.batch, shape.m, shape.n);
    const auto d = layout_of(shape.output, Layout::row, shape.batch, shape.m, shape.n);
    const bool is_c_like_d = addend_type(shape) == shape.output;
    const auto preference = api().make(api().MatmulPreferenceCreate, api().MatmulPreferenceDestroy);
    api().set(api().MatmulPreferenceSetAttribute, preference,
              CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});

    std::vector<cublasLtMatmulHeuristicResult_t> offers(most_algorithms);
    int count = 0;
    const cublasStatus_t status = api().MatmulAlgoGetHeuristic(
        handle_.get(), operation.get(), b.get(), a.get(), c.get(), d.get(), preference.get(),
        most_algorithms, offers.data(), &count);
    // The second is its answer to scales or a bias with types that cannot have them.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
    api().check(status);
    offers.resize(count);

    std::vector<Contender> contenders;
    for (const cublasLtMatmulHeuristicResult_t& offer : offers) {
      if (offer.state != CUBLAS_STATUS_SUCCESS) continue;
      contenders.emplace_back([=, this](const GemmArgs& args) {
        static constexpr double zero = 0;  // in every type
        point_at(operation, args);
        api().check(api().Matmul(handle_.get(), operation.get(), arithmetic.one, args.b.data,
                                 b.get(), args.a.data, a.get(), &zero,
                                 is_c_like_d ? args.d.data : nullptr, c.get(), args.d.data, d.get(),
                                 &offer.algo, workspace_.data(), workspace_bytes,
                                 static_cast<cudaStream_t>(args.stream)));
      });
    }
    return contenders;
  }

  // Both halves go to memory in the output's type, by one product where that can be, and a kernel
  // joins them. That kernel is tried with and without dependent launch.
  std::vector<Contender> gated_products(const Shape& shape, const tuning::Workbench& workbench) {
    if (size_of(shape.output) == 1) return {};
    const bool is_one_product = are_halves(shape, workbench.args());
    Shape plain = shape;
    plain.gate = std::nullopt;
    if (is_one_product) plain.n *= 2;
    const int64_t row_bytes = shape.n * size_of(shape.output);
    const int64_t half_bytes = detail::round_up(shape.batch * shape.m * row_bytes, alignment);
    const auto halves = std::make_shared<Buffer<std::byte>>(workbench.device(), 2 * half_bytes);
    const int64_t gate_offset = is_one_product ? row_bytes : half_bytes;
    const GateKernel kernel(workbench.device(), shape);

    std::vector<Contender> contenders;
    for (const Contender& product : products(plain, workbench.args())) {
      for (const bool is_dependent : {false, true}) {
        contenders.emplace_back([=](const GemmArgs& args) {
          GemmArgs half = args;
          half.d.data = halves->data();
          product(half);
          if (!is_one_product) {
            half.b = args.gate;
            half.scale_b = args.scale_gate;
            half.d.data = halves->data() + gate_offset;
            product(half);
          }
          kernel.launch(halves->data(), halves->data() + gate_offset, plain.n, args, is_dependent);
        });
      }
    }
    return contenders;
  }

  // Keeps the device's context current, which is how cuBLASLt knows the device.
  backends::cuda::GraphTimer context_;
  std::shared_ptr<cublasLtContext> handle_;
  Buffer<std::byte> workspace_;
};

}  // namespace

std::unique_ptr<Baseline> load_cublaslt(Device device) {
  return std::make_unique<CublasLt>(device);
}

}  // namespace tegula::tools
