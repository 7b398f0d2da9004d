// The costs of the direct kernel: see plan/cost/constants.hpp. No timings exist to fit them to, so
// they are guesses from the thin kernel's.
#pragma once

namespace tegula::plan::direct {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double direct_instruction_cycles = 0.35;
  double direct_convert_cycles = 3;  // of FP8 and tf32
  double direct_line_cycles = 1;  // for each cache line that a load touches
  double direct_shuffle_cycles = 1.5;
  double direct_output_cycles = 8;
  double direct_tile_cycles = 30;

  // What one block waits for, however idle its SM is.
  double direct_step_latency = 900;
  double direct_tile_latency = 500;

  double direct_memory_slowdown = 1.1;
  double direct_run_bytes = 32;  // that reading a run costs beside its own
  double direct_sm_bytes_per_cycle = 40;
  double direct_launch_cycles = 6500;
  double direct_fix_up_cycles = 2500;
  double direct_partial_bytes_per_sm_cycle = 8;
  double direct_sharpness = 2.5;
};

// clang-format on

}  // namespace tegula::plan::direct
