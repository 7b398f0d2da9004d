// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 1.297;
  double solo_line_cycles = 0.171;  // for each cache line that a load touches
  double solo_shuffle_cycles = 1.023;
  double solo_multiply_slowdown = 0.3883;
  double solo_fp8_slowdown = 9.372;
  double solo_step_cycles = 4.302;
  double solo_tile_cycles = 35.61;
  double solo_staging_cycles = 0.9783;  // of 128 bytes of sums
  double solo_store_cycles = 2.499;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 678.8;
  double solo_load_latency = 13.43;
  double solo_multiply_latency = 5.749;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 751.1;
  double solo_store_latency = 15.26;

  double solo_memory_slowdown = 1.028;
  double solo_run_bytes = 58.04;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 38.85;
  double solo_missed_share = 0.2584;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 49.72;
  double solo_launch_cycles = 5232;
  double solo_block_cycles = 77.53;  // to start each of an SM's
  double solo_fix_up_cycles = 2335;
  double solo_partial_bytes_per_sm_cycle = 5.913;
  double solo_sharpness = 1.793;
};

// clang-format on

}  // namespace tegula::plan::solo
