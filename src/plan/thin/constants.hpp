// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 5.83;  // of a copy
  double thin_element_cycles = 9.05;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 15.2;
  double thin_tile_cycles = 83.18;
  double thin_load_cycles = 0.4359;  // from shared memory
  double thin_widen_cycles = 0.4578;  // of 16-bit types and int8
  double thin_convert_cycles = 1.489;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.8024;
  double thin_bank_cycles = 0.64;  // for each pass over the banks
  double thin_output_cycles = 4.974;
  double thin_flat_output_cycles = 4.913;
  double thin_slice_cycles = 1.632;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 166.2;
  double thin_tile_latency = 975.8;
  double thin_turn_latency = 18.05;
  double thin_piece_latency = 21.1;
  double thin_output_latency = 241.9;
  double thin_flat_output_latency = 26.85;
  double thin_slice_latency = 17.17;

  double thin_memory_slowdown = 0.7003;
  double thin_run_bytes = 46.77;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 27.11;
  double thin_launch_cycles = 6474;
  double thin_fix_up_cycles = 1441;
  double thin_partial_bytes_per_sm_cycle = 0.9773;
  double thin_sharpness = 1.403;
};

// clang-format on

}  // namespace tegula::plan::thin
