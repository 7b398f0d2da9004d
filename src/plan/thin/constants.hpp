// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 4.858;  // of a copy
  double thin_element_cycles = 8.752;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 29.02;
  double thin_tile_cycles = 64.54;
  double thin_load_cycles = 0.2875;  // from shared memory
  double thin_widen_cycles = 0.6323;  // of 16-bit types and int8
  double thin_convert_cycles = 1.517;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.3945;
  double thin_bank_cycles = 0.481;  // for each pass over the banks
  double thin_output_cycles = 3.701;
  double thin_flat_output_cycles = 5.363;
  double thin_slice_cycles = 2.126;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 169.8;
  double thin_tile_latency = 1205;
  double thin_turn_latency = 12.77;
  double thin_piece_latency = 18.82;
  double thin_output_latency = 166.4;
  double thin_flat_output_latency = 27.25;
  double thin_slice_latency = 32.16;

  double thin_memory_slowdown = 0.7306;
  double thin_run_bytes = 92.14;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 27.88;
  double thin_launch_cycles = 6398;
  double thin_fix_up_cycles = 712.1;
  double thin_partial_bytes_per_sm_cycle = 1.048;
  double thin_sharpness = 1.277;
};

// clang-format on

}  // namespace tegula::plan::thin
