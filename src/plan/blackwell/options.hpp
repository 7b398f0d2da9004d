#pragma once

#include "plan/options.hpp"

namespace tegula::plan::blackwell {

// The schedule says all. A cluster of 2x1x1 is a pair of blocks that multiply as one.
struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::blackwell
