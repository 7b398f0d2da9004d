#pragma once

#include <utility>

#include <fmt/core.h>

#include <tegula/error.hpp>

namespace tegula::python {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tegula::python
