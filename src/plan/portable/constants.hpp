// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 5.143;
  double ldmatrix_bytes_per_cycle = 39.5;
  double portable_step_cycles = 217.9;
  double copy_bytes_per_cycle = 130.8;  // by cp.async
  double elements_per_cycle = 1.129;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 4.449;
  double portable_launch_cycles = 5296;
  double portable_tile_cycles = 642.4;  // to fill the stages
  double portable_store_sum_cycles = 0.05711;  // for each sum of the tile, even one outside D
  double async_elements_per_cycle = 14.16;  // of 4 or 8 bytes, by a cp.async each

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.5819;
  double f32_warp_step_cycles = 109.2;
  double f32_read_byte_cycles = 0.01079;
  double f32_stall_share = 0.5214;
  double f64_slowdown = 0.7642;
  double f64_warp_step_cycles = 8.331;
  double f64_read_byte_cycles = 0.0008095;
  double f64_stall_share = 0.1761;
  double wide_stall_cycles = 538;
  double wide_element_cycles = 0.02916;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 59.87;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.703;
  double wide_store_slowdown = 1.183;
};

// clang-format on

}  // namespace tegula::plan::portable
