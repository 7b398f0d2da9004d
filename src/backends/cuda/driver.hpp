// The CUDA driver, loaded on first use.
#pragma once

#include <string>
#include <string_view>

#include <cudaTypedefs.h>

// Each function with the CUDA version whose signature we call, so that newer headers change
// nothing.
#define TEGULA_DRIVER_FUNCTIONS(X)                     \
  X(cuCtxGetCurrent, 4000)                             \
  X(cuCtxGetDevice, 2000)                              \
  X(cuCtxGetId, 12000)                                 \
  X(cuCtxGetLimit, 3010)                               \
  X(cuCtxPopCurrent, 4000)                             \
  X(cuCtxPushCurrent, 4000)                            \
  X(cuCtxResetPersistingL2Cache, 11000)                \
  X(cuCtxSetLimit, 3010)                               \
  X(cuDeviceGet, 2000)                                 \
  X(cuDeviceGetAttribute, 2000)                        \
  X(cuDeviceGetCount, 2000)                            \
  X(cuDeviceGetName, 2000)                             \
  X(cuDevicePrimaryCtxGetState, 7000)                  \
  X(cuDevicePrimaryCtxRetain, 7000)                    \
  X(cuDriverGetVersion, 2020)                          \
  X(cuEventCreate, 2000)                               \
  X(cuEventDestroy, 4000)                              \
  X(cuEventElapsedTime, 2000)                          \
  X(cuEventRecord, 2000)                               \
  X(cuGetErrorName, 6000)                              \
  X(cuGetErrorString, 6000)                            \
  X(cuGraphAddDependencies, 10000)                     \
  X(cuGraphAddEventRecordNode, 11010)                  \
  X(cuGraphDestroy, 10000)                             \
  X(cuGraphExecDestroy, 10000)                         \
  X(cuGraphGetNodes, 10000)                            \
  X(cuGraphInstantiateWithFlags, 11040)                \
  X(cuGraphLaunch, 10000)                              \
  X(cuGraphRemoveDependencies, 10000)                  \
  X(cuGraphRetainUserObject, 11030)                    \
  X(cuGraphUpload, 11010)                              \
  X(cuInit, 2000)                                      \
  X(cuKernelGetAttribute, 12000)                       \
  X(cuKernelGetFunction, 12000)                        \
  X(cuKernelSetAttribute, 12000)                       \
  X(cuLaunchKernelEx, 11060)                           \
  X(cuLibraryGetKernel, 12000)                         \
  X(cuLibraryLoadData, 12000)                          \
  X(cuLibraryUnload, 12000)                            \
  X(cuMemAlloc, 3020)                                  \
  X(cuMemAllocFromPoolAsync, 11020)                    \
  X(cuMemFree, 3020)                                   \
  X(cuMemFreeAsync, 11020)                             \
  X(cuMemPoolCreate, 11020)                            \
  X(cuMemPoolSetAttribute, 11020)                      \
  X(cuMemPoolTrimTo, 11020)                            \
  X(cuMemcpy, 4000)                                    \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(cuOccupancyMaxActiveClusters, 11070)               \
  X(cuPointerGetAttributes, 7000)                      \
  X(cuStreamBeginCapture, 10010)                       \
  X(cuStreamCreate, 2000)                              \
  X(cuStreamDestroy, 4000)                             \
  X(cuStreamEndCapture, 10000)                         \
  X(cuStreamGetCaptureInfo, 11030)                     \
  X(cuStreamGetCtx, 9020)                              \
  X(cuStreamIsCapturing, 10000)                        \
  X(cuStreamSynchronize, 2000)                         \
  X(cuStreamWaitEvent, 3020)                           \
  X(cuTensorMapEncodeTiled, 12000)                     \
  X(cuThreadExchangeStreamCaptureMode, 10010)          \
  X(cuUserObjectCreate, 11030)                         \
  X(cuUserObjectRelease, 11030)

// Looks up a function that the table lacks: TEGULA_DRIVER_FUNCTION(cuMemGetInfo, 3020)(&a, &b).
#define TEGULA_DRIVER_FUNCTION(name, version) \
  reinterpret_cast<PFN_##name##_v##version>(::tegula::backends::cuda::find_function(#name, version))

namespace tegula::backends::cuda {

// Throws ErrorCode::unavailable if there is no driver, or it lacks the function.
void* find_function(const char* name, int version);

struct Driver {
#define TEGULA_MEMBER(name, version)                                      \
  PFN_##name##_v##version name = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<PFN_##name##_v##version>(find_function(#name, version));
  TEGULA_DRIVER_FUNCTIONS(TEGULA_MEMBER)
#undef TEGULA_MEMBER
};

// Throws ErrorCode::unavailable if there is no driver. Listing the devices initialises it.
const Driver& driver();

// The newest CUDA that the driver supports, as 13000 and as "13.0".
int driver_version_number();
std::string driver_version();

// "CUDA_ERROR_OUT_OF_MEMORY (out of memory)".
std::string describe(CUresult result);

// Throws the Error that fits the result. `action` completes "cannot ...".
[[noreturn]] void fail_to(std::string_view action, CUresult result);

inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    fail_to(action, result);
  }
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace tegula::backends::cuda
