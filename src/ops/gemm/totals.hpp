// An epilogue's reductions. The family's kernel leaves parts in the workspace, and a last kernel
// adds them up.
#pragma once

#include "ops/gemm/launches.hpp"

namespace tegula::ops {

// Those of the call, with the parts in the place of the totals.
kernels::EpilogueParams writing_parts(const Call& call);

extern const Launcher totalling;

}  // namespace tegula::ops
