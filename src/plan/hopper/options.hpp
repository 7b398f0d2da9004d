#pragma once

#include "plan/options.hpp"

namespace tegula::plan::hopper {

struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  // These choose the kernel; see HopperShape.
  int consumers = 1;
  bool ping_pong = false;
  bool swapped = false;
  // The kernel is compiled for tile_m rounded up, and takes tile_m itself at run time.
  bool flexible = false;
  // Two transposed operands of tf32 are read where they lie, and one is turned in the stage.
  bool transposing = false;

  // Steps of each operand to bring into L2 before the prior kernel ends.
  int prefetch_a = 0;
  int prefetch_b = 0;
  Keep keep_a = Keep::normal;
  Keep keep_b = Keep::normal;
  Keep keep_d = Keep::normal;
  // Let the next kernel start at once, and not after this one's last load.
  bool early_launch = false;

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::hopper
