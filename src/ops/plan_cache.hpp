// Remembers the prepared product for each problem that gemm() has seen lately.
#pragma once

#include <memory>

#include "ops/prepared_gemm.hpp"

namespace tegula::ops {

std::shared_ptr<const PreparedGemm> prepare(runtime::Backend& backend,
                                            const plan::Problem& problem);

// Makes later calls plan anew, as they must after tuning.
void forget_plans();

}  // namespace tegula::ops
