// Tries a tensor map out.
#pragma once

#include <tegula/tensor_map.hpp>

namespace tegula::cli {

struct BoxCopy {
  size_t elements = 0;
  size_t wrong = 0;
};

// Makes a tensor that the valid `args` describe, loads the box at its origin into shared memory,
// and compares each element with the one that belongs in its place.
BoxCopy copy_first_box(TensorMapArgs args, Device device);

}  // namespace tegula::cli
