// The fitted costs of the direct kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::direct {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double direct_instruction_cycles = 0.2889;
  double direct_convert_cycles = 0.9988;  // of FP8 and tf32
  double direct_line_cycles = 0.4886;  // for each cache line that a load touches
  double direct_shuffle_cycles = 2.543;
  double direct_output_cycles = 14.41;
  double direct_tile_cycles = 18.47;

  // What one block waits for, however idle its SM is.
  double direct_step_latency = 1052;
  double direct_tile_latency = 1216;

  double direct_memory_slowdown = 0.9818;
  double direct_run_bytes = 38.76;  // that reading a run costs beside its own
  double direct_sm_bytes_per_cycle = 91.32;
  double direct_launch_cycles = 4862;
  double direct_fix_up_cycles = 1765;
  double direct_partial_bytes_per_sm_cycle = 2.482;
  double direct_sharpness = 1.834;
};

// clang-format on

}  // namespace tegula::plan::direct
