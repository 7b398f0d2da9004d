// NVRTC, found and loaded on first use.
#pragma once

#include <string>

#include <nvrtc.h>

#include "base/shared_library.hpp"

namespace tegula::backends::cuda {

// Major and minor.
using NvrtcVersion = std::pair<int, int>;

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

  NvrtcVersion version() const;
};

// The first that is installed of this version or later, or else the first of any version. Throws
// ErrorCode::unavailable with what to install.
const Nvrtc& nvrtc(NvrtcVersion wanted);

// That one's, as "NVRTC 13.0", or "" if there is none. In a toolkit's folder this needs no loading,
// which would take longer than all the rest of a hit in the disk cache.
std::string nvrtc_version(NvrtcVersion wanted);

}  // namespace tegula::backends::cuda
