#pragma once

#include "runtime/backend.hpp"

namespace tegula::runtime {

// What a GPU's driver says of an address.
struct Place {
  // Ordinary host memory is unknown to it. So is a graph's own allocation during the capture.
  enum class Kind { unknown, pinned, managed, device };

  Kind kind = Kind::unknown;
  Backend* gpu = nullptr;  // that holds it, or that pinned it

  // The GPU that runs work on it, or null for the host.
  Backend* owner() const { return kind == Kind::pinned ? nullptr : gpu; }
};

}  // namespace tegula::runtime
