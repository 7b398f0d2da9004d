#include "plan/tuned_table.hpp"

#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "plan/geometry.hpp"

namespace tegula::plan {
namespace {

constexpr int format_version = 2;
constexpr int deepest_nesting = 100;

[[noreturn]] void refuse(std::string_view reason) {
  fail(ErrorCode::io, "{}.\n  Mend it, move it away, or choose another folder.", reason);
}

// Writing recurses, so a document without a limit could overflow the stack.
nlohmann::json parsed(std::string_view text) {
  return nlohmann::json::parse(text, [](int depth, auto /*event*/, const auto& /*value*/) {
    if (depth > deepest_nesting)
      refuse(fmt::format("it is damaged (it nests more than {} deep)", deepest_nesting));
    return true;
  });
}

// Tries the exact key, then the key with transposed operands as strided, and then both without the
// epilogue. What is best for those is a fair guess.
TunedTable::const_iterator entry_for(const TunedTable& table, Problem problem) {
  if (table.empty()) return table.end();
  for (int tries = problem.epilogue.empty() ? 1 : 2; tries > 0; --tries, problem.epilogue.clear()) {
    for (const int strided : {0, 1, 2, 3}) {
      Problem guess = problem;
      if ((strided & 1) != 0) guess.a = untransposed(guess.a);
      if ((strided & 2) != 0) guess.b = untransposed(guess.b);
      if (const auto entry = table.find(to_string(guess)); entry != table.end()) return entry;
    }
  }
  return table.end();
}

std::string flaw_of(std::string_view entry, const Problem& problem,
                    const DeviceDescription& device) {
  std::string flaw;
  const std::optional<Config> config = parse_config(entry, &flaw);
  return config ? why_not(*config, problem, device) : flaw;
}

}  // namespace

std::string to_json(const TunedTable& table, std::string_view model, std::string_view earlier) {
  nlohmann::json document = parsed(earlier);
  document.update({{"version", format_version}, {"device", model}, {"tuned", table}});
  return document.dump(2) + "\n";
}

TunedTable parse_tuned_table(std::string_view json, std::string_view model) {
  try {
    const auto document = parsed(json);
    const auto version = document.at("version").get<double>();
    if (version != 1 && version != format_version) {
      refuse(fmt::format("it has version {}, and this Tegula reads versions 1 to {}", version,
                         format_version));
    }
    if (const auto device = document.at("device").get<std::string>(); device != model) {
      refuse(fmt::format("it is for \"{}\", and not for \"{}\"", device, model));
    }
    const auto table = document.at("tuned").get<TunedTable>();
    return version == 1 ? from_version_1(table) : table;
  } catch (const nlohmann::json::exception& error) {
    refuse(fmt::format("it is damaged ({:.300})", error.what()));
  }
}

std::optional<Config> find_tuned(const TunedTable& table, const Problem& problem,
                                 const DeviceDescription& device) {
  const auto entry = entry_for(table, problem);
  if (entry == table.end() || !flaw_of(entry->second, problem, device).empty()) return std::nullopt;
  return parse_config(entry->second);
}

std::string note_on_tuning(const TunedTable& table, const Problem& problem,
                           const DeviceDescription& device) {
  const auto entry = entry_for(table, problem);
  if (entry == table.end()) return "";
  const std::string flaw = flaw_of(entry->second, problem, device);
  if (flaw.empty()) return "note:      this kernel is the tuning file's\n";
  return fmt::format("note:      the tuning file's \"{:.300}\" is not used: {}\n", entry->second,
                     flaw);
}

std::vector<std::string> unreadable_entries(const TunedTable& table) {
  std::vector<std::string> lines;
  for (const auto& [problem, config] : table) {
    if (std::string flaw; !parse_config(config, &flaw))
      lines.push_back(fmt::format("the entry for \"{:.300}\" is not used: {}", problem, flaw));
  }
  return lines;
}

}  // namespace tegula::plan
