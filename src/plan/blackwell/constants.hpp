// The costs of the Blackwell kernel: see plan/cost/constants.hpp. No timings exist to fit them to,
// so they are guesses from their counterparts on Hopper.
#pragma once

namespace tegula::plan::blackwell {

// clang-format off
struct Constants {
  double blackwell_launch_cycles = 7500;  // with the allocation of tensor memory
  double blackwell_pair_cycles = 500;  // for the barriers of a pair at its start and its end
  double blackwell_step_cycles = 200;  // the least in which one thread issues a step
  double blackwell_shared_bytes_per_cycle = 128;
  double blackwell_plain_store_slowdown = 2;
};

// clang-format on

}  // namespace tegula::plan::blackwell
