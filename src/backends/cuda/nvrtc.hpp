// NVRTC, found and loaded on first use.
#pragma once

#include <string>

#include <nvrtc.h>

#include "base/shared_library.hpp"

namespace tegula::backends::cuda {

struct Nvrtc {
  SharedLibrary library;

#define TEGULA_MEMBER(name) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
  decltype(&::name) name = library.find<decltype(&::name)>(#name)
  TEGULA_MEMBER(nvrtcAddNameExpression);
  TEGULA_MEMBER(nvrtcCompileProgram);
  TEGULA_MEMBER(nvrtcCreateProgram);
  TEGULA_MEMBER(nvrtcDestroyProgram);
  TEGULA_MEMBER(nvrtcGetCUBIN);
  TEGULA_MEMBER(nvrtcGetCUBINSize);
  TEGULA_MEMBER(nvrtcGetErrorString);
  TEGULA_MEMBER(nvrtcGetLoweredName);
  TEGULA_MEMBER(nvrtcGetPTX);
  TEGULA_MEMBER(nvrtcGetPTXSize);
  TEGULA_MEMBER(nvrtcGetProgramLog);
  TEGULA_MEMBER(nvrtcGetProgramLogSize);
  TEGULA_MEMBER(nvrtcVersion);
#undef TEGULA_MEMBER

  // Major and minor.
  std::pair<int, int> version() const;
};

// Throws ErrorCode::unavailable with what to install.
const Nvrtc& nvrtc();

// "NVRTC 13.0", or "" if there is none. In a toolkit's folder this needs no loading, which would
// take longer than all the rest of a hit in the disk cache.
const std::string& nvrtc_version();

}  // namespace tegula::backends::cuda
