#pragma once

#include <string>
#include <string_view>

#include "runtime/compiler.hpp"

namespace tegula::backends::emulator {

// The kernel's source as the host compiler needs it, with its own file name and line numbers.
std::string translation_unit(const runtime::KernelSource& source);

}  // namespace tegula::backends::emulator
