#include "tools/verify/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/fail.hpp"

namespace tegula::tools {
namespace {

[[noreturn]] void fail_to_start(int number) {
  fail(ErrorCode::io, "cannot start a child process: {}.", std::generic_category().message(number));
}

// It never returns, so the parent's destructors and exit handlers do not run twice.
[[noreturn]] void be_child(int writer,
                           const std::function<void(const Child::Send&)>& work) noexcept {
  // A hung kernel must not hold the GPU after the parent has been killed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  work([&](const std::string& line) {
    if (dprintf(writer, "%s\n", line.c_str()) < 0) _exit(1);
  });
  _exit(0);
}

}  // namespace

Child::Child(const std::function<void(const Send&)>& work) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(errno);
  const auto [reader, writer] = ends;
  std::fflush(nullptr);
  process_ = fork();
  const int error = errno;
  if (process_ <= 0) close(reader);
  if (process_ == 0) be_child(writer, work);
  close(writer);
  if (process_ < 0) fail_to_start(error);
  reader_ = reader;
}

Child::~Child() {
  if (process_ != 0) end();
  close(reader_);
}

int Child::end() {
  const pid_t process = std::exchange(process_, 0);
  kill(process, SIGKILL);
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::optional<std::string> Child::receive(double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  while (unread_.find('\n') == std::string::npos) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return std::nullopt;
    pollfd request = {reader_, POLLIN, 0};
    if (poll(&request, 1, static_cast<int>(left.count())) <= 0) continue;
    std::array<char, 4096> chunk = {};
    const ssize_t bytes = read(reader_, chunk.data(), chunk.size());
    if (bytes > 0) {
      unread_.append(chunk.data(), bytes);
    } else if (bytes == 0 || errno != EINTR) {
      const int status = end();
      fail(ErrorCode::device_fault, "the child process ended early: {}.",
           WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                               : fmt::format("exit status {}", WEXITSTATUS(status)));
    }
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

}  // namespace tegula::tools
