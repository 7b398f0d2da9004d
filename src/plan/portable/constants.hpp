// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 5.713;
  double ldmatrix_bytes_per_cycle = 43.77;
  double portable_step_cycles = 314.6;
  double copy_bytes_per_cycle = 236.6;  // by cp.async
  double elements_per_cycle = 0.9989;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 3.877;
  double portable_launch_cycles = 5801;
  double portable_tile_cycles = 140.8;  // to fill the stages
  double portable_store_sum_cycles = 0.1355;  // for each sum of the tile, even one outside D
  double async_elements_per_cycle = 11.2;  // of 4 or 8 bytes, by a cp.async each

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.644;
  double f32_warp_step_cycles = 112;
  double f32_read_byte_cycles = 0.00551;
  double f32_stall_share = 0.8636;
  double f64_slowdown = 0.9461;
  double f64_warp_step_cycles = 4.511;
  double f64_read_byte_cycles = 0.0006263;
  double f64_stall_share = 0.1412;
  double wide_stall_cycles = 408.1;
  double wide_element_cycles = 0.02226;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 24.42;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.383;
  double wide_store_slowdown = 1.523;
  double portable_decode_cycles = 0.08;  // for each line of a step, and instruction of 8 weights
};

// clang-format on

}  // namespace tegula::plan::portable
