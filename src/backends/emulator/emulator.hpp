#pragma once

#include <vector>

#include "runtime/backend.hpp"

namespace tegula::backends::emulator {

// emulated:sm_80, emulated:gfx942 and the like, which run kernels on the calling thread.
const std::vector<runtime::Backend*>& backends();

}  // namespace tegula::backends::emulator
