// The fitted costs of the direct kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::direct {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double direct_instruction_cycles = 0.3378;
  double direct_convert_cycles = 1.521;  // of FP8 and tf32
  double direct_line_cycles = 0.6675;  // for each cache line that a load touches
  double direct_shuffle_cycles = 2.11;
  double direct_output_cycles = 13.14;
  double direct_tile_cycles = 27.94;

  // What one block waits for, however idle its SM is.
  double direct_step_latency = 1134;
  double direct_tile_latency = 642.8;

  double direct_memory_slowdown = 0.9361;
  double direct_run_bytes = 22.91;  // that reading a run costs beside its own
  double direct_sm_bytes_per_cycle = 67.49;
  double direct_launch_cycles = 5113;
  double direct_fix_up_cycles = 1704;
  double direct_partial_bytes_per_sm_cycle = 3.76;
  double direct_sharpness = 1.773;
};

// clang-format on

}  // namespace tegula::plan::direct
