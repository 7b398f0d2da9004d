#pragma once

#include <utility>

#include <fmt/core.h>

#include <tegula/error.hpp>

namespace tegula {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tegula
