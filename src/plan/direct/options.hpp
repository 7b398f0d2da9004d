#pragma once

#include "plan/options.hpp"

namespace tegula::plan::direct {

struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  // The threads of a block that share K.
  int slices = 1;

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::direct
