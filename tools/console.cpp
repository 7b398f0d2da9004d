#include "tools/console.hpp"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include <fmt/core.h>

namespace tegula::tools {
namespace {

bool is_progress_shown = false;

void erase_progress() {
  if (std::exchange(is_progress_shown, false)) fmt::print(stderr, "\r\033[K");
}

}  // namespace

void say(std::string_view line) {
  erase_progress();
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void note(std::string_view line) {
  erase_progress();
  // Unlike fmt::print, this does not throw when standard error is closed.
  std::fputs(fmt::format("{}\n", line).c_str(), stderr);
}

void show_progress(std::string_view activity, size_t done, size_t total) {
  const std::string line = fmt::format("{}: {} of {}", activity, done, total);
  if (isatty(STDERR_FILENO) != 0) {
    erase_progress();
    is_progress_shown = true;
    fmt::print(stderr, "{}", line);
  } else if (done * 10 / total != (done - 1) * 10 / total) {
    note(line);
  }
}

}  // namespace tegula::tools
