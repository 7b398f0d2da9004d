// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 3.56;  // of a copy
  double thin_element_cycles = 8.217;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 29.08;
  double thin_tile_cycles = 44.08;
  double thin_load_cycles = 0.2139;  // from shared memory
  double thin_widen_cycles = 0.671;  // of 16-bit types and int8
  double thin_convert_cycles = 1.206;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.2359;
  double thin_bank_cycles = 0.4327;  // for each pass over the banks
  double thin_output_cycles = 4.314;
  double thin_flat_output_cycles = 5.415;
  double thin_slice_cycles = 2.266;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 130.8;
  double thin_tile_latency = 858.7;
  double thin_turn_latency = 8.988;
  double thin_piece_latency = 14.41;
  double thin_output_latency = 175.6;
  double thin_flat_output_latency = 25.93;
  double thin_slice_latency = 28.31;

  double thin_memory_slowdown = 0.5677;
  double thin_run_bytes = 135.8;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 46.73;
  double thin_launch_cycles = 6205;
  double thin_fix_up_cycles = 479.4;
  double thin_partial_bytes_per_sm_cycle = 1.056;
  double thin_sharpness = 0.9542;
};

// clang-format on

}  // namespace tegula::plan::thin
