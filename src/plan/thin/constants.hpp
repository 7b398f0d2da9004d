// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 3.459;  // of a copy
  double thin_element_cycles = 7.422;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 23.22;
  double thin_tile_cycles = 42.96;
  double thin_load_cycles = 0.1409;  // from shared memory
  double thin_widen_cycles = 0.5365;  // of 16-bit types and int8
  double thin_convert_cycles = 0.9746;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.1466;
  double thin_bank_cycles = 0.2931;  // for each pass over the banks
  double thin_output_cycles = 5.186;
  double thin_flat_output_cycles = 3.948;
  double thin_slice_cycles = 3.207;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 103.3;
  double thin_tile_latency = 618.6;
  double thin_turn_latency = 6.376;
  double thin_piece_latency = 11.73;
  double thin_output_latency = 176.3;
  double thin_flat_output_latency = 24.31;
  double thin_slice_latency = 19.23;

  double thin_memory_slowdown = 0.4083;
  double thin_run_bytes = 145.4;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 58.92;
  double thin_launch_cycles = 7212;
  double thin_fix_up_cycles = 269;
  double thin_partial_bytes_per_sm_cycle = 1.189;
  double thin_sharpness = 0.8487;
};

// clang-format on

}  // namespace tegula::plan::thin
