// What it takes to run the host's compiler and tools.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tegula::backends::emulator {

struct ProcessResult {
  bool started = false;
  bool succeeded = false;
  std::string output;  // stdout and stderr together, or why it did not start
};

// Finds command[0] on the PATH and waits for it. No shell is involved. `variable`, as
// "NAME=VALUE", comes before this process's own environment.
ProcessResult run_process(std::vector<std::string> command, std::string variable = "");

// A new private directory, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Makes the file's folders too, and returns its full path.
  std::filesystem::path write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tegula::backends::emulator
