// A forked process that reports to its parent in lines of text.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace tegula::tools {

class Child {
 public:
  using Send = std::function<void(const std::string& line)>;

  // Runs `work` in the child. This process must have no other threads, and must not have started a
  // GPU's driver, which a child cannot use.
  explicit Child(const std::function<void(const Send&)>& work);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Kills it if it still runs, which also takes its kernels off the GPU.
  ~Child();

  // Its next line, or nothing if it sends none in time. Throws if it has ended.
  std::optional<std::string> receive(double seconds);

 private:
  // Returns its status.
  int end();

  pid_t process_ = 0;
  int reader_ = -1;
  std::string unread_;
};

}  // namespace tegula::tools
