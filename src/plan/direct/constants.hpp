// The fitted costs of the direct kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::direct {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double direct_instruction_cycles = 0.3253;
  double direct_convert_cycles = 1.034;  // of FP8 and tf32
  double direct_line_cycles = 0.5659;  // for each cache line that a load touches
  double direct_shuffle_cycles = 2.367;
  double direct_output_cycles = 13.63;
  double direct_tile_cycles = 22.6;

  // What one block waits for, however idle its SM is.
  double direct_step_latency = 1151;
  double direct_tile_latency = 870.7;

  double direct_memory_slowdown = 0.996;
  double direct_run_bytes = 31.13;  // that reading a run costs beside its own
  double direct_sm_bytes_per_cycle = 83.07;
  double direct_launch_cycles = 5096;
  double direct_fix_up_cycles = 1665;
  double direct_partial_bytes_per_sm_cycle = 2.965;
  double direct_sharpness = 1.888;
};

// clang-format on

}  // namespace tegula::plan::direct
