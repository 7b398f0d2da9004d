// The costs of the direct kernel: see plan/cost/constants.hpp. No timings exist to fit them to, so
// they are guesses from the thin kernel's.
#pragma once

namespace tegula::plan::direct {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double direct_instruction_cycles = 0.412;
  double direct_convert_cycles = 2.211;  // of FP8 and tf32
  double direct_line_cycles = 0.7172;  // for each cache line that a load touches
  double direct_shuffle_cycles = 2.116;
  double direct_output_cycles = 7.412;
  double direct_tile_cycles = 38.44;

  // What one block waits for, however idle its SM is.
  double direct_step_latency = 1224;
  double direct_tile_latency = 518.8;

  double direct_memory_slowdown = 0.9826;
  double direct_run_bytes = 24.08;  // that reading a run costs beside its own
  double direct_sm_bytes_per_cycle = 59.25;
  double direct_launch_cycles = 5999;
  double direct_fix_up_cycles = 2145;
  double direct_partial_bytes_per_sm_cycle = 4.803;
  double direct_sharpness = 2.262;
};

// clang-format on

}  // namespace tegula::plan::direct
