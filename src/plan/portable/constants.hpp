// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 1.671;
  double ldmatrix_bytes_per_cycle = 95.38;
  double portable_step_cycles = 152;
  double copy_bytes_per_cycle = 39.57;  // by cp.async
  double elements_per_cycle = 2.948;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 3.121;
  double portable_launch_cycles = 4044;
};

// clang-format on

}  // namespace tegula::plan::portable
