// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 1.089;
  double solo_line_cycles = 0.2254;  // for each cache line that a load touches
  double solo_shuffle_cycles = 1.109;
  double solo_multiply_slowdown = 0.8384;
  double solo_fp8_slowdown = 6.091;
  double solo_step_cycles = 4.895;
  double solo_tile_cycles = 32.51;
  double solo_staging_cycles = 0.796;  // of 128 bytes of sums
  double solo_store_cycles = 2.826;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 1109;
  double solo_load_latency = 15.08;
  double solo_multiply_latency = 4.568;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 396.7;
  double solo_store_latency = 18.37;

  double solo_memory_slowdown = 1.009;
  double solo_run_bytes = 20.7;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 21.25;
  double solo_missed_share = 0.3106;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 47.09;
  double solo_launch_cycles = 5346;
  double solo_block_cycles = 83.5;  // to start each of an SM's
  double solo_fix_up_cycles = 3487;
  double solo_partial_bytes_per_sm_cycle = 10.12;
  double solo_sharpness = 2.044;
};

// clang-format on

}  // namespace tegula::plan::solo
