// Compiles a tile kernel, with a feed for its mmas if they gain from one.
#pragma once

#include <string_view>

#include "runtime/compiler.hpp"

namespace tegula::ops {

runtime::Binary compile_tile_kernel(const runtime::Compiler& compiler,
                                    const runtime::KernelSource& source);

// The shared memory that the kernel's feed needs, or 0 if no mma uses it.
int feed_bytes_in(std::string_view image);

}  // namespace tegula::ops
