// What a test can see of, and do to, the stand-in for HIP's runtime.
#pragma once

#include <string>
#include <vector>

namespace tegula::test {

struct StandIn {
  // Each call that changes something, with its arguments. One that breaks a rule of HIP's
  // documentation is listed as "WRONG ...", and fails.
  std::vector<std::string> calls;
  // The next call of this function fails with this hipError_t.
  std::string failing;
  int error = 0;

  int current_device = 0;
  int last_error = 0;
  bool is_capturing = false;
  // The first 8 bytes of the last launch's first argument.
  const void* first_argument = nullptr;
};

StandIn& stand_in();

}  // namespace tegula::test
