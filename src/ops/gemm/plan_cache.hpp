// Remembers the prepared product for each problem that gemm() has seen lately.
#pragma once

#include <memory>

#include "ops/gemm/prepared.hpp"

namespace tegula::ops {

// Planning again is cheap next to compiling, so a full cache simply starts over.
inline constexpr size_t max_plans = 32768;

// What to do about a kernel that no cache holds.
enum class IfMissing { compile, give_up };

// Null if it gave up.
std::shared_ptr<const PreparedGemm> prepare(runtime::Backend& backend, const plan::Problem& problem,
                                            IfMissing if_missing = IfMissing::compile);

// The best configuration that does without what the device refused. If none can, throws the
// refusal.
std::shared_ptr<const PreparedGemm> prepare_instead(runtime::Backend& backend,
                                                    const plan::Problem& problem,
                                                    const plan::Config& refused,
                                                    const runtime::Refusal& refusal);

// Makes later calls plan anew, as they must after tuning.
void forget_plans();

}  // namespace tegula::ops
