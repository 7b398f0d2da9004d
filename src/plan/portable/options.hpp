#pragma once

#include "plan/options.hpp"

namespace tegula::plan::portable {

// The tile, the stages and the blocks for each SM decide all else.
struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::portable
