// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 4.84;  // of a copy
  double thin_element_cycles = 10.84;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 13.21;
  double thin_tile_cycles = 102.6;
  double thin_load_cycles = 0.5348;  // from shared memory
  double thin_widen_cycles = 0.5191;  // of 16-bit types and int8
  double thin_convert_cycles = 0.7819;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.7941;
  double thin_bank_cycles = 1.086;  // for each pass over the banks
  double thin_output_cycles = 10.77;
  double thin_flat_output_cycles = 3.506;
  double thin_slice_cycles = 1.261;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 233.3;
  double thin_tile_latency = 1023;
  double thin_turn_latency = 18.61;
  double thin_piece_latency = 28.12;
  double thin_output_latency = 227.7;
  double thin_flat_output_latency = 34.5;
  double thin_slice_latency = 16.04;

  double thin_memory_slowdown = 0.968;
  double thin_run_bytes = 38.98;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 26.83;
  double thin_launch_cycles = 6838;
  double thin_fix_up_cycles = 2049;
  double thin_partial_bytes_per_sm_cycle = 1.201;
  double thin_sharpness = 1.804;
};

// clang-format on

}  // namespace tegula::plan::thin
