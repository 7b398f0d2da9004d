#include <array>

#include <cublasLt.h>

#include "backends/cuda/timing.hpp"
#include "base/fail.hpp"
#include "base/shared_library.hpp"
#include "baseline.hpp"

namespace tegula::cli {
namespace {

using tuning::Layout;

constexpr size_t workspace_bytes = size_t{64} << 20;
constexpr int most_algorithms = 16;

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

Arithmetic arithmetic_of(const tuning::Shape& shape) {
  static constexpr double f64_one = 1;
  static constexpr float f32_one = 1;
  static constexpr int32_t i32_one = 1;
  if (shape.input == DataType::f64) return {CUBLAS_COMPUTE_64F, CUDA_R_64F, &f64_one};
  if (shape.input == DataType::i8) return {CUBLAS_COMPUTE_32I, CUDA_R_32I, &i32_one};
  return {shape.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F, &f32_one};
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

auto operation_of(const tuning::Shape& shape, const Arithmetic& arithmetic) {
  const auto op = [](Layout layout) { return layout == Layout::row ? CUBLAS_OP_N : CUBLAS_OP_T; };
  const auto setter = api().MatmulDescSetAttribute;
  auto result = api().make(api().MatmulDescCreate, api().MatmulDescDestroy, arithmetic.compute,
                           arithmetic.scale);
  api().set(setter, result, CUBLASLT_MATMUL_DESC_TRANSA, op(shape.b));
  api().set(setter, result, CUBLASLT_MATMUL_DESC_TRANSB, op(shape.a));
  if (shape.max_sms > 0) {
    api().set(setter, result, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, shape.max_sms);
  }
  return result;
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

  std::vector<tuning::Contender> algorithms(const tuning::Shape& shape) override {
    const Arithmetic arithmetic = arithmetic_of(shape);
    const auto operation = operation_of(shape, arithmetic);
    const auto a = layout_of(shape.input, shape.a, shape.batch, shape.m, shape.k);
    const auto b = layout_of(shape.input, shape.b, shape.batch, shape.k, shape.n);
    const auto d = layout_of(shape.output, Layout::row, shape.batch, shape.m, shape.n);
    const auto preference = api().make(api().MatmulPreferenceCreate, api().MatmulPreferenceDestroy);
    api().set(api().MatmulPreferenceSetAttribute, preference,
              CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});

    std::vector<cublasLtMatmulHeuristicResult_t> offers(most_algorithms);
    int count = 0;
    const cublasStatus_t status = api().MatmulAlgoGetHeuristic(
        handle_.get(), operation.get(), b.get(), a.get(), d.get(), d.get(), preference.get(),
        most_algorithms, offers.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    api().check(status);
    offers.resize(count);

    std::vector<tuning::Contender> contenders;
    for (const cublasLtMatmulHeuristicResult_t& offer : offers) {
      if (offer.state != CUBLAS_STATUS_SUCCESS) continue;
      contenders.emplace_back([=, this](const GemmArgs& args) {
        static constexpr double zero = 0;  // in every type
        api().check(api().Matmul(handle_.get(), operation.get(), arithmetic.one, args.b.data,
                                 b.get(), args.a.data, a.get(), &zero, args.d.data, d.get(),
                                 args.d.data, d.get(), &offer.algo, workspace_.data(),
                                 workspace_bytes, static_cast<cudaStream_t>(args.stream)));
      });
    }
    return contenders;
  }

 private:
  // Keeps the device's context current, which is how cuBLASLt knows the device.
  backends::cuda::GraphTimer context_;
  std::shared_ptr<cublasLtContext> handle_;
  Buffer<std::byte> workspace_;
};

}  // namespace

std::unique_ptr<Baseline> load_cublaslt(Device device) {
  return std::make_unique<CublasLt>(device);
}

}  // namespace tegula::cli
