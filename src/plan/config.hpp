#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tegula::plan {

// All the choices that make one way to run a problem.
struct Config {
  bool operator==(const Config&) const = default;
};

// One readable line, such as "hopper tile=128x256x64 consumers=2 stages=4 cluster=2x1x1".
std::string to_string(const Config& config);

// The inverse of to_string. Only why_not() says whether the result can run.
std::optional<Config> parse_config(std::string_view text);

}  // namespace tegula::plan
