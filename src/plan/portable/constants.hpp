// The fitted costs of the portable kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::portable {

// clang-format off
struct Constants {
  double mma_sync_slowdown = 3.209;
  double ldmatrix_bytes_per_cycle = 291;
  double portable_step_cycles = 417.5;
  double copy_bytes_per_cycle = 516.5;  // by cp.async
  double elements_per_cycle = 0.9111;  // of an unaligned operand that is not repacked
  double portable_store_slowdown = 8.524;
  double portable_launch_cycles = 6389;
  double portable_tile_cycles = 69.53;  // to fill the stages
  double portable_store_sum_cycles = 0.2193;  // for each sum of the tile, even one outside D
  double portable_unaligned_sum_cycles = 0.145;  // more, if D is unaligned
  double portable_element_cycles = 0.2296;  // to issue the copy of a lone element
  double portable_repack_share = 2.127;  // of the time to read a copy, more than its repack takes
  double async_elements_per_cycle = 6.664;  // of 4 or 8 bytes, by a cp.async each
  double strided_element_cycles = 0.2723;

  // Whole f32 and f64. A block alone on its SM stalls, the more so the fewer warps it has.
  double f32_slowdown = 0.7382;
  double f32_warp_step_cycles = 67.67;
  double f32_read_byte_cycles = 0.009966;
  double f32_stall_share = 0.4298;
  double f64_slowdown = 0.943;
  double f64_warp_step_cycles = 5.474;
  double f64_read_byte_cycles = 0.0006654;
  double f64_stall_share = 0.1263;
  double wide_stall_cycles = 328.8;
  double wide_element_cycles = 0.00647;  // to copy one, where 16 bytes cannot move at once
  double wide_deep_element_cycles = 0.06169;  // more, for each stage past the fourth
  double wide_edge_cycles = 53.21;  // for a step of a tile that is not all inside
  double wide_repacked_slowdown = 0.1051;  // of the loop, when it starts beside a repack
  double wide_sharpness = 1.805;
  double wide_store_slowdown = 1.412;
  double portable_decode_cycles = 0.07975;  // for each line of a step, and instruction of 8 weights
};

// clang-format on

}  // namespace tegula::plan::portable
