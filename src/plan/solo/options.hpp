#pragma once

#include "plan/options.hpp"

namespace tegula::plan::solo {

struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  // A block's warps along each side of its tile, and along the batch.
  int warps_m = 1;
  int warps_n = 1;
  int slices = 1;
  int bundle = 1;

  int warps() const { return warps_m * warps_n * slices * bundle; }

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::solo
