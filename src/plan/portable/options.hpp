#pragma once

#include "plan/options.hpp"

namespace tegula::plan::portable {

struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  // Operands of f32 or f64 are loaded in the order in which they lie. Otherwise always along K.
  bool either_order = false;
  // FP8 goes through the block-scaled mma.sync of sm_120a, with scales of 1.
  bool block_scaled = false;

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::portable
