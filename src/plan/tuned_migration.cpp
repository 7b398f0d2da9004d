#include <regex>

#include "plan/tuned_table.hpp"

namespace tegula::plan {
namespace {

// "arch::unfused_add(x, y)" becomes "(x + y)".
std::string with_plain_sums(std::string_view text) {
  constexpr std::string_view call = "arch::unfused_add";
  std::string result;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with(call) && text != call) text.remove_prefix(call.size());
    // No other function had two arguments.
    result += text.front() == ',' ? std::string_view(" +") : text.substr(0, 1);
  }
  return result;
}

std::string migrated_key(const std::string& key) {
  static const std::regex tensor(R"(<DataType::(\w{2,4})>\(\d\))");
  static const std::regex slot(R"((scalar)\(\d\d?\)|, \d(\)))");
  const size_t start = std::min(key.find(" epilogue="), key.size());
  const std::string typed = std::regex_replace(key.substr(start), tensor, ":$1");
  return key.substr(0, start) + with_plain_sums(std::regex_replace(typed, slot, "$1$2"));
}

// Every family took the Hopper kernel's words, and the portable one ignored them.
std::string migrated_config(const std::string& config) {
  static const std::regex ignored(
      R"( (consumers=1\b|prefetch_[ab]=\d{1,4}|keep_[abd]=\w{1,7}|early_launch))");
  return config.starts_with("portable ") ? std::regex_replace(config, ignored, "") : config;
}

}  // namespace

TunedTable from_version_1(const TunedTable& table) {
  TunedTable migrated;
  for (const auto& [key, config] : table) migrated[migrated_key(key)] = migrated_config(config);
  return migrated;
}

}  // namespace tegula::plan
