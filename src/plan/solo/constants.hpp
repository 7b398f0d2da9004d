// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 1.2;
  double solo_line_cycles = 0.4;  // for each cache line that a load touches
  double solo_shuffle_cycles = 1;
  double solo_multiply_slowdown = 1.2;
  double solo_fp8_slowdown = 4;
  double solo_step_cycles = 5;
  double solo_tile_cycles = 35;
  double solo_staging_cycles = 1;  // of 128 bytes of sums
  double solo_store_cycles = 4;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 700;
  double solo_load_latency = 10;
  double solo_multiply_latency = 4;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 400;
  double solo_store_latency = 30;

  double solo_memory_slowdown = 1.05;
  double solo_run_bytes = 16;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 16;
  double solo_missed_share = 0.3;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 40;
  double solo_launch_cycles = 5500;
  double solo_block_cycles = 60;  // to start each of an SM's
  double solo_fix_up_cycles = 2500;
  double solo_partial_bytes_per_sm_cycle = 8;
  double solo_sharpness = 2.5;
};

// clang-format on

}  // namespace tegula::plan::solo
