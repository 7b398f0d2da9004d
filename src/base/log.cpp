#include "base/log.hpp"

#include <cstdio>

#include "base/environment.hpp"

namespace tegula {

bool logging() {
  static const bool asked = [] {
    const std::string_view value = environment("TEGULA_LOG");
    return !value.empty() && value != "0";
  }();
  return asked;
}

void write_log_line(std::string_view line) {
  // Unlike fmt::print, fputs does not throw when stderr is closed.
  static_cast<void>(std::fputs(fmt::format("tegula: {}\n", line).c_str(), stderr));
}

}  // namespace tegula
