#include "base/log.hpp"

#include <cstdio>
#include <cstdlib>

namespace tegula {

bool logging() {
  static const bool asked = [] {
    const char* value = std::getenv("TEGULA_LOG");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }();
  return asked;
}

void write_log_line(std::string_view line) {
  // Unlike fmt::print, fputs does not throw when stderr is closed.
  static_cast<void>(std::fputs(fmt::format("tegula: {}\n", line).c_str(), stderr));
}

}  // namespace tegula
