// Runs a program as a user would, and keeps what it prints.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace tegula::test {

struct Outcome {
  int status = -1;  // if a signal ended it
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// No shell is involved. With `out_file`, standard output goes there and is not kept.
Outcome run_command(std::vector<std::string> words, const char* out_file = nullptr);

}  // namespace tegula::test
