#include "plan/config.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <tuple>

#include <fmt/core.h>

namespace tegula::plan {
namespace {

constexpr std::array<std::string_view, 2> family_names = {"hopper", "portable"};
constexpr std::array<std::string_view, 3> keep_names = {"normal", "briefly", "longest"};
// No field needs more, and products of a few such numbers fit in 64 bits.
constexpr int largest_number = 4096;

using Triple = std::tuple<int&, int&, int&>;

// Calls visit(word, field of `config`, the same field of `other`) for every word but the family.
template <class Visit>
void for_each_field(Config& config, Config& other, Visit visit) {
  const auto tile = [](Config& c) { return Triple(c.tile_m, c.tile_n, c.tile_k); };
  const auto cluster = [](Config& c) { return Triple(c.cluster.m, c.cluster.n, c.cluster.k); };
  const auto plain = [&](std::string_view word, auto field) {
    visit(word, config.*field, other.*field);
  };
  visit("tile", tile(config), tile(other));
  plain("consumers", &Config::consumers);
  plain("ping_pong", &Config::ping_pong);
  plain("swapped", &Config::swapped);
  plain("flexible", &Config::flexible);
  plain("stages", &Config::stages);
  plain("blocks_per_sm", &Config::blocks_per_sm);
  visit("cluster", cluster(config), cluster(other));
  plain("stream", &Config::stream);
  plain("group", &Config::group);
  plain("column_bands", &Config::column_bands);
  plain("repack", &Config::repack);
  plain("prefetch_a", &Config::prefetch_a);
  plain("prefetch_b", &Config::prefetch_b);
  plain("keep_a", &Config::keep_a);
  plain("keep_b", &Config::keep_b);
  plain("keep_d", &Config::keep_d);
  plain("early_launch", &Config::early_launch);
}

// What follows a field's word.
std::string suffix(bool /*flag*/) { return ""; }

std::string suffix(int value) { return fmt::format("={}", value); }

std::string suffix(Keep keep) {
  return fmt::format("={}", keep_names.at(static_cast<size_t>(keep)));
}

std::string suffix(const Triple& triple) {
  return fmt::format("={}x{}x{}", get<0>(triple), get<1>(triple), get<2>(triple));
}

// Each reads the text after "word=", which is empty for a bare word.
bool read(std::string_view text, bool& flag) {
  flag = true;
  return text.empty();
}

bool read(std::string_view text, int& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && value >= 0 && value <= largest_number;
}

template <class Enum, size_t N>
bool read(std::string_view text, const std::array<std::string_view, N>& names, Enum& value) {
  const auto name = std::ranges::find(names, text);
  value = static_cast<Enum>(name - names.begin());
  return name != names.end();
}

bool read(std::string_view text, Keep& keep) { return read(text, keep_names, keep); }

bool read(std::string_view text, const Triple& triple) {
  const size_t first = text.find('x');
  const size_t last = text.rfind('x');
  return first != last && read(text.substr(0, first), get<0>(triple)) &&
         read(text.substr(first + 1, last - first - 1), get<1>(triple)) &&
         read(text.substr(last + 1), get<2>(triple));
}

}  // namespace

std::string to_string(const Config& config) {
  std::string text(family_names.at(static_cast<size_t>(config.family)));
  Config copy = config;
  Config defaults;
  for_each_field(copy, defaults, [&](std::string_view word, const auto& value, const auto& usual) {
    if (value != usual) text += fmt::format(" {}{}", word, suffix(value));
  });
  return text;
}

std::optional<Config> parse_config(std::string_view text, std::string* flaw) {
  const auto refuse = [&](const std::string& reason) {
    if (flaw != nullptr) *flaw = reason;
    return std::nullopt;
  };
  std::istringstream words{std::string(text)};
  Config config;
  std::string word;
  if (!(words >> word) || !read(word, family_names, config.family))
    return refuse(fmt::format("\"{:.40}\" is not a kernel family", word));
  while (words >> word) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(name.size() + 1, word.size()));
    std::optional<bool> is_read;
    for_each_field(config, config, [&](std::string_view known, auto&& field, const auto&) {
      if (known == name) is_read = read(value, field);
    });
    if (!is_read) return refuse(fmt::format("\"{:.40}\" is not a word of a configuration", word));
    if (!*is_read)
      return refuse(fmt::format("\"{:.40}\" has a value that {} cannot have", word, name));
  }
  return config;
}

}  // namespace tegula::plan
