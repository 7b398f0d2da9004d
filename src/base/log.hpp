#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace tegula {

// Whether TEGULA_LOG asks for reports of plans and compiles.
bool logging();

void write_log_line(std::string_view line);

template <class... Args>
void log(fmt::format_string<Args...> message, Args&&... args) {
  if (logging()) write_log_line(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tegula
