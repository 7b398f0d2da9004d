#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <tegula/device/core/gemm_params.hpp>

namespace tegula::plan {

enum class Family { hopper, portable };

// How long L2 should keep an operand.
enum class Keep { normal, briefly, longest };

// All the choices that make one way to run a problem.
struct Config {
  // These choose the kernel; see HopperShape and PortableShape.
  Family family = Family::hopper;
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 64;
  int consumers = 1;
  bool ping_pong = false;
  bool swapped = false;
  // The kernel is compiled for tile_m rounded up, and takes tile_m itself at run time.
  bool flexible = false;

  // These are its run-time parameters, though the portable kernel's stages are compiled in.
  int stages = 0;
  int blocks_per_sm = 1;
  ClusterShape cluster = {};
  // Stream-K: cut each tile of the last, partial wave into about this many runs, at most.
  int stream = 1;
  int group = 8;
  bool column_bands = false;
  // Copy unaligned operands to aligned workspace first.
  bool repack = false;
  // Steps of each operand to bring into L2 before the prior kernel ends.
  int prefetch_a = 0;
  int prefetch_b = 0;
  Keep keep_a = Keep::normal;
  Keep keep_b = Keep::normal;
  Keep keep_d = Keep::normal;
  // Let the next kernel start at once, and not after this one's last load.
  bool early_launch = false;

  bool operator==(const Config&) const = default;
};

// One readable line that leaves out defaults: "hopper tile=128x256x64 consumers=2 stages=4".
// Tuning files hold these lines, so a word must keep its meaning and its default.
std::string to_string(const Config& config);

// The inverse of to_string. Only why_not() says whether the result can run. If there is none,
// `flaw` says why.
std::optional<Config> parse_config(std::string_view text, std::string* flaw = nullptr);

}  // namespace tegula::plan
