#pragma once

#include <cstdlib>
#include <string_view>

namespace tegula {

// The variable's value, or "" if it is not set. The variables choose code to run, so a set-user-ID
// program sees none of them.
inline std::string_view environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tegula
