#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tegula/device/kernels/gemm/params.hpp>

#include "plan/families.hpp"

namespace tegula::plan {

// In a configuration line. Products of a few such numbers fit in 64 bits.
inline constexpr int largest_number = 4096;

// All the choices that make one way to run a problem: a kernel family with its own options, and
// the schedule that every family has.
struct Config {
  FamilyOptions options = {};
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 64;
  int stages = 0;
  int blocks_per_sm = 1;
  ClusterShape cluster = {};
  // Stream-K: cut each tile of the last, partial wave into about this many runs, at most.
  int stream = 1;
  // The raster order: see TileOrder.
  int band = 8;
  bool column_bands = false;
  // Copy unaligned operands to aligned workspace first.
  bool repack = false;

  const Family& family() const {
    return std::visit([](const auto& own) -> const Family& { return own.family(); }, options);
  }

  bool operator==(const Config&) const = default;
};

// For each family, a configuration in which all else has its default.
const std::vector<Config>& blank_configs();

// A word of a configuration's text, and the field that it stands for.
struct Word {
  using Triple = std::array<int*, 3>;

  std::string_view name;
  std::variant<bool*, int*, Keep*, Triple> field;
};

// The schedule's words, with a family's own for its kernel and for its hints.
std::vector<Word> words_of(Config& config, const std::vector<Word>& of_kernel = {},
                           const std::vector<Word>& hints = {});

// One readable line that leaves out defaults: "hopper tile=128x256x64 consumers=2 stages=4".
// Tuning files hold these lines, so a word must keep its meaning and its default.
std::string to_string(const Config& config);

// The inverse of to_string. Only why_not() says whether the result can run. If there is none,
// `flaw` says why.
std::optional<Config> parse_config(std::string_view text, std::string* flaw = nullptr);

}  // namespace tegula::plan
