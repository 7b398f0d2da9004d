#include "backends/cuda/driver.hpp"

#include "base/fail.hpp"
#include "base/shared_library.hpp"
#include "runtime/refusal.hpp"

namespace tegula::backends::cuda {
namespace {

ErrorCode code_of(CUresult result) {
  switch (result) {
    // A kernel's fault. The driver repeats it from every later call.
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
#if CUDA_VERSION >= 12090
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
#endif
      return ErrorCode::device_fault;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return ErrorCode::out_of_memory;
    case CUDA_ERROR_NOT_SUPPORTED:
      return ErrorCode::unsupported;
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_DEVICE_NOT_LICENSED:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
    case CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_OPERATING_SYSTEM:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_UNKNOWN:
      return ErrorCode::unavailable;
    default:
      return ErrorCode::invalid_argument;
  }
}

}  // namespace

void* find_function(const char* name, int version) {
  static const auto* const library = new SharedLibrary("libcuda.so.1");
  static const auto look_up = library->find<PFN_cuGetProcAddress_v12000>("cuGetProcAddress_v2");
  void* function = nullptr;
  CUdriverProcAddressQueryResult found = {};
  if (look_up(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) !=
          CUDA_SUCCESS ||
      function == nullptr) {
    fail(ErrorCode::unavailable, "libcuda.so.1 lacks {}", name);
  }
  return function;
}

const Driver& driver() {
  static const Driver functions;
  return functions;
}

int driver_version_number() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "read the driver's version");
  return version;
}

std::string driver_version() {
  const int version = driver_version_number();
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string describe(CUresult result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  if (name == nullptr || meaning == nullptr) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", name, meaning);
}

void fail_to(std::string_view action, CUresult result) {
  const ErrorCode code = code_of(result);
  if (code == ErrorCode::device_fault) {
    fail(code,
         "an earlier kernel on this GPU failed with {}, so Tegula cannot {}.\n"
         "  This call's arguments are not the cause. Find the kernel with compute-sanitizer; the "
         "GPU refuses all work until the process restarts.",
         describe(result), action);
  }
  const std::string message = fmt::format("cannot {}: {}.", action, describe(result));
  if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE)
    throw runtime::Refusal(runtime::Refusal::Of::cluster, code, message);
  throw Error(code, message);
}

}  // namespace tegula::backends::cuda
