// The fitted costs of the thin kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::thin {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double thin_piece_cycles = 5.785;  // of a copy
  double thin_element_cycles = 9.163;  // of one whose runs are not evenly spaced
  double thin_step_cycles = 15.41;
  double thin_tile_cycles = 90.79;
  double thin_load_cycles = 0.429;  // from shared memory
  double thin_widen_cycles = 0.4002;  // of 16-bit types and int8
  double thin_convert_cycles = 1.935;  // of FP8 and tf32
  double thin_multiply_slowdown = 0.7902;
  double thin_bank_cycles = 0.6631;  // for each pass over the banks
  double thin_output_cycles = 5.409;
  double thin_flat_output_cycles = 4.492;
  double thin_slice_cycles = 1.624;

  // What one block waits for, however idle its SM is.
  double thin_step_latency = 174.6;
  double thin_tile_latency = 995.3;
  double thin_turn_latency = 17.95;
  double thin_piece_latency = 22.21;
  double thin_output_latency = 244.4;
  double thin_flat_output_latency = 27.51;
  double thin_slice_latency = 17.34;

  double thin_memory_slowdown = 0.6897;
  double thin_run_bytes = 44.34;  // that reading a run costs beside its own
  double thin_sm_bytes_per_cycle = 26.22;
  double thin_launch_cycles = 6493;
  double thin_fix_up_cycles = 1533;
  double thin_partial_bytes_per_sm_cycle = 0.9866;
  double thin_sharpness = 1.412;
};

// clang-format on

}  // namespace tegula::plan::thin
