#pragma once

#include "plan/options.hpp"

namespace tegula::plan::thin {

struct Options {
  static const Family& family();
  static const ops::Launcher& launcher();

  // The matrices of a batch that one tile spans.
  int bundle = 1;

  bool operator==(const Options&) const = default;
};

}  // namespace tegula::plan::thin
