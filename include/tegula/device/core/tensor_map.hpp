#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {

// What the tensor memory accelerator (TMA) reads to find a tensor. A backend encodes it, and a
// kernel takes it in a parameter marked TEGULA_GRID_CONSTANT.
struct alignas(64) EncodedTensorMap {
  uint64_t opaque[16];
};

}  // namespace tegula
