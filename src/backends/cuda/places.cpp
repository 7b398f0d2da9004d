// Asks a driver that is already running about addresses and streams.
#include <array>
#include <atomic>
#include <optional>

#include "backends/cuda/cuda.hpp"
#include "backends/cuda/gpu.hpp"
#include "base/fail.hpp"
#include "base/shared_library.hpp"

namespace tegula::backends::cuda {

// A process that starts the driver leaves its forked children without a GPU.
bool is_running() {
  static std::atomic<bool> is_loaded = false;
  static AwaitedLibrary library("libcuda.so");
  if (!is_loaded && !library.is_loaded()) return false;
  static const bool is_usable = [] {
    try {
      driver();
      return true;
    } catch (const Error&) {
      return false;
    }
  }();
  is_loaded = true;
  // This fails before cuInit, after a fork and at exit.
  CUcontext context = nullptr;
  return is_usable && driver().cuCtxGetCurrent(&context) == CUDA_SUCCESS;
}

runtime::Place place_of(const void* pointer) {
  if (pointer == nullptr || !is_running()) return {};
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = 0;
  std::array<void*, attributes.size()> values = {&type, &is_managed, &ordinal};
  // This form needs no current context, and succeeds on memory that the driver does not know.
  const CUresult result = driver().cuPointerGetAttributes(attributes.size(), attributes.data(),
                                                          values.data(), address_of(pointer));
  if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED) return {};
  check(result, "find which device holds a pointer");
  if (type == 0 || backends().empty()) return {};
  using enum runtime::Place::Kind;
  return {is_managed != 0                ? managed
          : type == CU_MEMORYTYPE_DEVICE ? device
                                         : pinned,
          backends().at(std::max(ordinal, 0))};
}

runtime::Backend* capturing_gpu(Stream stream) {
  if (stream == nullptr || !is_running() || backends().empty()) return nullptr;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) return nullptr;
  // A capturing stream may not be asked for its context.
  CUdevice current = 0;
  driver().cuCtxGetDevice(&current);
  return backends().at(current);
}

void wait_for(Stream stream, runtime::Backend* gpu) {
  const auto handle = static_cast<CUstream>(stream);
  const bool is_ours = gpu != nullptr && gpu->name().starts_with("cuda:");
  if (is_default(handle) ? !is_ours : !is_running()) return;
  std::optional<ContextScope> scope;
  if (is_default(handle)) scope.emplace(gpu_of(*gpu));
  // The default stream may not be touched while a stream that it would wait for is captured.
  CUstreamCaptureStatus status = {};
  if (driver().cuStreamIsCapturing(handle, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return;
  const RelaxedCapture relaxed;
  check(driver().cuStreamSynchronize(handle), "finish the stream's work");
}

}  // namespace tegula::backends::cuda
