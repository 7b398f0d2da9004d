#pragma once

#include "plan/geometry.hpp"

namespace tegula::plan {

// The most workspace that stream-K may take.
inline constexpr int64_t max_partial_bytes = int64_t{64} << 20;

// The first rule that keeps `config` from running the problem, or null. It trusts no field, since
// a configuration may come from a file.
const char* broken_rule(const Config& config, const Problem& problem,
                        const DeviceDescription& device);

// Whether flexible kernels take the problem.
bool can_flex(const Problem& problem);

// Whether a step may be as deep as the configuration's, if that is more than 128 bytes of K.
bool takes_deep_steps(const Config& config, const Problem& problem);

}  // namespace tegula::plan
