// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 4.905;
  double ldmatrix_bytes_per_cycle = 55.11;
  double portable_step_cycles = 295;
  double copy_bytes_per_cycle = 295.1;  // by cp.async
  double elements_per_cycle = 1.015;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 4.567;
  double portable_launch_cycles = 6162;
  double portable_tile_cycles = 143.7;  // to fill the stages
  double portable_store_sum_cycles = 0.1454;  // for each sum of the tile, even one outside D
  double portable_unaligned_sum_cycles = 0.05;  // more, if D is unaligned
  double async_elements_per_cycle = 10.59;  // of 4 or 8 bytes, by a cp.async each
  double strided_element_cycles = 0.15;

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.6611;
  double f32_warp_step_cycles = 105.9;
  double f32_read_byte_cycles = 0.005876;
  double f32_stall_share = 0.737;
  double f64_slowdown = 0.8877;
  double f64_warp_step_cycles = 4.59;
  double f64_read_byte_cycles = 0.0006214;
  double f64_stall_share = 0.1459;
  double wide_stall_cycles = 486.3;
  double wide_element_cycles = 0.02112;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 25.57;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.731;
  double wide_store_slowdown = 1.131;
  double portable_decode_cycles = 0.07994;  // for each line of a step, and instruction of 8 weights
};

// clang-format on

}  // namespace tegula::plan::portable
