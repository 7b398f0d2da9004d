// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 5;  // of a copy
  double thin_element_cycles = 12;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 35;
  double thin_tile_cycles = 40;
  double thin_load_cycles = 0.4;  // from shared memory
  double thin_widen_cycles = 0.3;
  double thin_multiply_slowdown = 1.1;
  double thin_bank_cycles = 1.1;  // for each pass over the banks
  double thin_output_cycles = 14;
  double thin_flat_output_cycles = 3;
  double thin_slice_cycles = 1;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 900;
  double thin_tile_latency = 1200;
  double thin_turn_latency = 20;
  double thin_piece_latency = 60;
  double thin_output_latency = 100;
  double thin_slice_latency = 10;

  double thin_memory_slowdown = 1.15;
  double thin_run_bytes = 32;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 40;
  double thin_launch_cycles = 4000;
  double thin_fix_up_cycles = 3000;
  double thin_partial_bytes_per_sm_cycle = 8;
  double thin_sharpness = 2.5;
};

// clang-format on

}  // namespace tegula::plan::thin
