#include "plan/config.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include <fmt/core.h>

#include "plan/family.hpp"

namespace tegula::plan {
namespace {

constexpr std::array<std::string_view, 3> keep_names = {"normal", "briefly", "longest"};

// What follows a field's word. A flag that is not set is never written.
std::string suffix(const bool* flag) { return *flag ? "" : "=no"; }

std::string suffix(const int* value) { return fmt::format("={}", *value); }

std::string suffix(const Keep* keep) {
  return fmt::format("={}", keep_names.at(static_cast<size_t>(*keep)));
}

std::string suffix(const Word::Triple& triple) {
  return fmt::format("={}x{}x{}", *triple[0], *triple[1], *triple[2]);
}

std::string suffix(const Word& word) {
  return std::visit([](const auto& field) { return suffix(field); }, word.field);
}

// Each reads the text after "word=", which is empty for a bare word.
bool read(std::string_view text, bool* flag) {
  *flag = true;
  return text.empty();
}

bool read(std::string_view text, int* value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), *value);
  return error == std::errc{} && end == text.end() && *value >= 0 && *value <= largest_number;
}

bool read(std::string_view text, Keep* keep) {
  const auto* name = std::ranges::find(keep_names, text);
  *keep = static_cast<Keep>(name - keep_names.begin());
  return name != keep_names.end();
}

bool read(std::string_view text, const Word::Triple& triple) {
  const size_t first = text.find('x');
  const size_t last = text.rfind('x');
  return first != last && read(text.substr(0, first), triple[0]) &&
         read(text.substr(first + 1, last - first - 1), triple[1]) &&
         read(text.substr(last + 1), triple[2]);
}

}  // namespace

const std::vector<Config>& blank_configs() {
  // Never destroyed, since other threads may still be planning at exit.
  static const auto& blanks = *[]<class... Options>(const std::variant<Options...>&) {
    return new std::vector{Config{.options = Options{}}...};
  }(FamilyOptions{});
  return blanks;
}

std::vector<Word> words_of(Config& config, const std::vector<Word>& of_kernel,
                           const std::vector<Word>& hints) {
  ClusterShape& cluster = config.cluster;
  std::vector<Word> words = {{"tile", Word::Triple{&config.tile_m, &config.tile_n, &config.tile_k}},
                             {"stages", &config.stages},
                             {"blocks_per_sm", &config.blocks_per_sm},
                             {"cluster", Word::Triple{&cluster.m, &cluster.n, &cluster.k}},
                             {"stream", &config.stream},
                             {"group", &config.band},
                             {"column_bands", &config.column_bands},
                             {"repack", &config.repack}};
  words.insert(words.begin() + 1, of_kernel.begin(), of_kernel.end());
  words.insert(words.end(), hints.begin(), hints.end());
  return words;
}

std::string to_string(const Config& config) {
  Config copy = config;
  Config blank = blank_configs()[config.options.index()];
  const std::vector<Word> words = config.family().words(copy);
  const std::vector<Word> defaults = config.family().words(blank);
  std::string text(config.family().name());
  for (size_t i = 0; i < words.size(); ++i) {
    if (const std::string value = suffix(words[i]); value != suffix(defaults[i]))
      text += fmt::format(" {}{}", words[i].name, value);
  }
  return text;
}

std::optional<Config> parse_config(std::string_view text, std::string* flaw) {
  const auto refuse = [&](const std::string& reason) {
    if (flaw != nullptr) *flaw = reason;
    return std::nullopt;
  };
  std::istringstream line{std::string(text)};
  std::string word;
  line >> word;
  const auto blank = std::ranges::find(blank_configs(), word,
                                       [](const Config& one) { return one.family().name(); });
  if (blank == blank_configs().end())
    return refuse(fmt::format("\"{:.40}\" is not a kernel family", word));
  Config config = *blank;
  const std::vector<Word> words = config.family().words(config);
  std::set<std::string> given;
  while (line >> word) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(name.size() + 1, word.size()));
    const auto known = std::ranges::find(words, name, &Word::name);
    if (known == words.end())
      return refuse(fmt::format("\"{:.40}\" is not a word of a configuration of {}", word,
                                config.family().name()));
    if (!given.insert(name).second) return refuse(fmt::format("it has {} twice", name));
    if (!std::visit([&](const auto& field) { return read(value, field); }, known->field))
      return refuse(fmt::format("\"{:.40}\" has a value that {} cannot have", word, name));
  }
  for (const char* needed : {"tile", "stages"}) {
    if (!given.contains(needed)) return refuse(fmt::format("it lacks {}=", needed));
  }
  return config;
}

}  // namespace tegula::plan
