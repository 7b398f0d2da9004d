// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 3.209;
  double ldmatrix_bytes_per_cycle = 291;
  double portable_step_cycles = 452.3;
  double copy_bytes_per_cycle = 516.5;  // by cp.async
  double elements_per_cycle = 0.9111;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 13.9;
  double portable_launch_cycles = 6416;
  double portable_tile_cycles = 99.62;  // to fill the stages
  double portable_store_sum_cycles = 0.258;  // for each sum of the tile, even one outside D
  double portable_unaligned_sum_cycles = 0.1141;  // more, if D is unaligned
  double async_elements_per_cycle = 6.664;  // of 4 or 8 bytes, by a cp.async each
  double strided_element_cycles = 0.2723;

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.6335;
  double f32_warp_step_cycles = 76.29;
  double f32_read_byte_cycles = 0.01154;
  double f32_stall_share = 0.5755;
  double f64_slowdown = 0.8994;
  double f64_warp_step_cycles = 6.341;
  double f64_read_byte_cycles = 0.0007313;
  double f64_stall_share = 0.139;
  double wide_stall_cycles = 318.6;
  double wide_element_cycles = 0.01175;  // to copy one, where 16 bytes cannot move at once
  double wide_edge_cycles = 34.57;  // for a step of a tile that is not all inside
  double wide_sharpness = 1.581;
  double wide_store_slowdown = 1.139;
  double portable_decode_cycles = 0.07981;  // for each line of a step, and instruction of 8 weights
};

// clang-format on

}  // namespace tegula::plan::portable
