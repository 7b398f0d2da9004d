// A dependent launch gains only if the kernel before it signals its end early, and otherwise starts
// a quarter of a microsecond later than a plain one. While a graph is captured, that kernel is
// known.
#pragma once

#include "backends/cuda/driver.hpp"

namespace tegula::backends::cuda {

// Whether it is a dependent launch. This needs a driver for CUDA 12.3.
bool starts_early(CUgraphNode node);

// The rest are for a stream that is being captured.

// Whether its last node is a kernel that was not written for dependent launch.
bool ends_with_ordinary_kernel(CUstream stream);

// Says that its last node is one that was, however it has been launched.
void note_signalling_kernel(CUstream stream);

}  // namespace tegula::backends::cuda
