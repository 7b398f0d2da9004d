#pragma once

#include <string>
#include <string_view>

#include "runtime/compiler.hpp"

namespace tegula::backends::emulator {

// What diagnostics call the generated line that exports the entry.
inline constexpr std::string_view entry_file_name = "the kernel's name";

// The kernel's source as the host compiler needs it, with its own file name and line numbers.
std::string translation_unit(const runtime::KernelSource& source);

}  // namespace tegula::backends::emulator
