// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 2.403;
  double solo_line_cycles = 0.1058;  // for each cache line that a load touches
  double solo_shuffle_cycles = 0.914;
  double solo_multiply_slowdown = 0.1787;
  double solo_fp8_slowdown = 10.93;
  double solo_step_cycles = 2.538;
  double solo_tile_cycles = 48.77;
  double solo_staging_cycles = 0.6616;  // of 128 bytes of sums
  double solo_store_cycles = 2.015;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 811.2;
  double solo_load_latency = 15.16;
  double solo_multiply_latency = 10.28;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 591.5;
  double solo_store_latency = 34.48;

  double solo_memory_slowdown = 1.095;
  double solo_run_bytes = 70.28;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 88.72;
  double solo_missed_share = 0.572;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 52.7;
  double solo_launch_cycles = 5519;
  double solo_block_cycles = 37.76;  // to start each of an SM's
  double solo_fix_up_cycles = 2350;
  double solo_partial_bytes_per_sm_cycle = 6.611;
  double solo_sharpness = 2.213;
};

// clang-format on

}  // namespace tegula::plan::solo
