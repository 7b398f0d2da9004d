// What a shape is timed beside.
#pragma once

#include <string>

#include "tools/shape.hpp"

namespace tegula::cli {

struct Peer {
  // The same product where cuBLASLt has it, and otherwise the nearest one that does less.
  tools::Shape shape;
  std::string label;
  bool is_tegula = false;
};

Peer peer_of(const tools::Shape& shape);

}  // namespace tegula::cli
