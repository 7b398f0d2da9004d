// Chooses what a product's first kernel brings into L2 before it does anything else.
#pragma once

#include "ops/gemm/launches.hpp"

namespace tegula::ops {

// How a kernel reads an operand: with which cache policy, and how much of it at most, as the time
// that memory takes to send that.
struct EarlyReading {
  uint64_t policy = static_cast<uint64_t>(access_property());
  double seconds = 0.6e-6;
};

// For a launch of so many `blocks`. Only Hopper cards get one, since no other was measured.
kernels::HeadStart head_start(const Product& product, const plan::DeviceDescription& device,
                              uint32_t blocks, EarlyReading a, EarlyReading b);

// For the family's kernel. It gets none where that would only delay its first loads.
kernels::HeadStart head_start(const Call& call, EarlyReading a = {}, EarlyReading b = {});

}  // namespace tegula::ops
