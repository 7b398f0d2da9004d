// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 4.581;
  double ldmatrix_bytes_per_cycle = 59.36;
  double portable_step_cycles = 330.3;
  double copy_bytes_per_cycle = 442.5;  // by cp.async
  double elements_per_cycle = 1.036;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 7.09;
  double portable_launch_cycles = 7202;
  double portable_tile_cycles = 120.8;  // to fill the stages
  double portable_store_sum_cycles = 0.2105;  // for each sum of the tile, even one outside D
  double portable_unaligned_sum_cycles = 0.06388;  // more, if D is unaligned
  double async_elements_per_cycle = 7.807;  // of 4 or 8 bytes, by a cp.async each
  double strided_element_cycles = 0.1569;

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.7138;
  double f32_warp_step_cycles = 74.7;
  double f32_read_byte_cycles = 0.007676;
  double f32_stall_share = 0.5273;
  double f64_slowdown = 0.9167;
  double f64_warp_step_cycles = 5.9;
  double f64_read_byte_cycles = 0.0006959;
  double f64_stall_share = 0.1356;
  double wide_stall_cycles = 306.4;
  double wide_element_cycles = 0.01773;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 33.25;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.497;
  double wide_store_slowdown = 1.201;
  double portable_decode_cycles = 0.07988;  // for each line of a step, and instruction of 8 weights
};

// clang-format on

}  // namespace tegula::plan::portable
