// The things that `tegula verify` tries on a device.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tegula::tools {

struct Check {
  std::string family;  // of the kernels that it vouches for
  std::string name;
  // Throws if it fails. It may return a remark, such as a time.
  std::function<std::string()> run;
};

struct Checklist {
  // What the report says of the device and its software.
  std::map<std::string, std::string> facts;
  std::vector<Check> checks;
};

}  // namespace tegula::tools
