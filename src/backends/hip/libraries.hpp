// HIP's runtime and hipRTC, found and loaded on first use. They must be of HIP 6 or 7; the headers
// may be older.
#pragma once

#include <compare>
#include <string>
#include <string_view>

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include "base/shared_library.hpp"

namespace tegula::backends::hip {

struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  auto operator<=>(const Version&) const = default;
};

std::string to_string(Version version);

// Since HIP 6 a macro renames hipGetDeviceProperties along with its struct, so a name is expanded
// before it becomes a symbol.
#define TEGULA_SYMBOL(name) #name
#define TEGULA_MEMBER(name) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
  decltype(&::name) name = library.find<decltype(&::name)>(TEGULA_SYMBOL(name))

struct Runtime {
  SharedLibrary library;

  TEGULA_MEMBER(hipFree);
  TEGULA_MEMBER(hipFreeAsync);
  TEGULA_MEMBER(hipGetDevice);
  TEGULA_MEMBER(hipGetDeviceCount);
  TEGULA_MEMBER(hipGetDeviceProperties);
  TEGULA_MEMBER(hipGetErrorName);
  TEGULA_MEMBER(hipGetLastError);
  TEGULA_MEMBER(hipMalloc);
  TEGULA_MEMBER(hipMemcpy);
  TEGULA_MEMBER(hipModuleGetFunction);
  TEGULA_MEMBER(hipModuleLaunchKernel);
  TEGULA_MEMBER(hipModuleLoadData);
  TEGULA_MEMBER(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor);
  TEGULA_MEMBER(hipPointerGetAttributes);
  TEGULA_MEMBER(hipRuntimeGetVersion);
  TEGULA_MEMBER(hipSetDevice);
  TEGULA_MEMBER(hipStreamIsCapturing);
  TEGULA_MEMBER(hipStreamSynchronize);
  TEGULA_MEMBER(hipThreadExchangeStreamCaptureMode);

  // The header overloads this one.
  using MallocAsync = hipError_t (*)(void**, size_t, hipStream_t);
  decltype(static_cast<MallocAsync>(::hipMallocAsync)) hipMallocAsync =
      library.find<MallocAsync>("hipMallocAsync");

  Version version() const;
};

struct Hiprtc {
  SharedLibrary library;
  Version version;

  TEGULA_MEMBER(hiprtcAddNameExpression);
  TEGULA_MEMBER(hiprtcCompileProgram);
  TEGULA_MEMBER(hiprtcCreateProgram);
  TEGULA_MEMBER(hiprtcDestroyProgram);
  TEGULA_MEMBER(hiprtcGetCode);
  TEGULA_MEMBER(hiprtcGetCodeSize);
  TEGULA_MEMBER(hiprtcGetErrorString);
  TEGULA_MEMBER(hiprtcGetLoweredName);
  TEGULA_MEMBER(hiprtcGetProgramLog);
  TEGULA_MEMBER(hiprtcGetProgramLogSize);
};

#undef TEGULA_MEMBER
#undef TEGULA_SYMBOL

// These throw ErrorCode::unavailable with the reason.
const Runtime& api();
const Hiprtc& hiprtc();

// Throws the Error that fits a failure. `action` completes "cannot ...".
void check(hipError_t result, std::string_view action);

// For a failure that is not reported. HIP would otherwise keep it for the caller's next
// hipGetLastError, and from HIP 7 on, whatever succeeds in between.
void ignore(hipError_t result);

}  // namespace tegula::backends::hip
