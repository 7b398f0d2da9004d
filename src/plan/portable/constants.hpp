// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 5.464;
  double ldmatrix_bytes_per_cycle = 38.54;
  double portable_step_cycles = 308.7;
  double copy_bytes_per_cycle = 185.8;  // by cp.async
  double elements_per_cycle = 1.012;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 5.266;
  double portable_launch_cycles = 5697;
  double portable_tile_cycles = 165.2;  // to fill the stages
  double portable_store_sum_cycles = 0.1456;  // for each sum of the tile, even one outside D
  double async_elements_per_cycle = 10.89;  // of 4 or 8 bytes, by a cp.async each

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.6204;
  double f32_warp_step_cycles = 116.5;
  double f32_read_byte_cycles = 0.006019;
  double f32_stall_share = 0.8688;
  double f64_slowdown = 0.9299;
  double f64_warp_step_cycles = 4.872;
  double f64_read_byte_cycles = 0.0006514;
  double f64_stall_share = 0.1404;
  double wide_stall_cycles = 415.8;
  double wide_element_cycles = 0.02274;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 26.6;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.443;
  double wide_store_slowdown = 1.731;
};

// clang-format on

}  // namespace tegula::plan::portable
