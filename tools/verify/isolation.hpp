// Runs checks in a child process, so that a kernel that hangs or faults costs only its own check.
#pragma once

#include <tegula/tune.hpp>

#include "tools/verify/check.hpp"

namespace tegula::tools {

struct CheckResult {
  std::string family;
  std::string name;
  bool passed = false;
  std::string remark = {};  // or why it failed
};

struct Findings {
  std::map<std::string, std::string> facts;
  std::vector<CheckResult> results;
};

// Each call of the Progress starts the time limit anew.
using MakeChecklist = std::function<Checklist(const Progress&)>;

// Only children call `make`, and a new one takes over after each failure, so it must always give
// the same list. `seconds` limits each check. Throws if the first child cannot make the list.
Findings run_isolated(const MakeChecklist& make, double seconds,
                      const std::function<void(const CheckResult&)>& on_result);

}  // namespace tegula::tools
