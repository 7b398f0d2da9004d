// Compilers bury a misuse of the tile language under pages of the templates that found it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tegula::runtime {

// If the log's first error is one of the language's own checks: the line of `file` that caused it,
// the check's message, and the shapes that the operation was given. It reads the logs of GCC, clang
// and NVRTC.
std::optional<std::string> summarize_tile_misuse(std::string_view log, std::string_view file);

}  // namespace tegula::runtime
