// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 2.204;
  double solo_line_cycles = 0.1213;  // for each cache line that a load touches
  double solo_shuffle_cycles = 0.7172;
  double solo_multiply_slowdown = 0.2274;
  double solo_fp8_slowdown = 12.42;
  double solo_step_cycles = 2.988;
  double solo_tile_cycles = 42.51;
  double solo_staging_cycles = 0.8231;  // of 128 bytes of sums
  double solo_store_cycles = 2.133;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 718.4;
  double solo_load_latency = 11.79;
  double solo_multiply_latency = 14.08;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 928.2;
  double solo_store_latency = 31.51;

  double solo_memory_slowdown = 1.075;
  double solo_run_bytes = 70.28;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 135.4;
  double solo_missed_share = 0.3264;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 52.54;
  double solo_launch_cycles = 5184;
  double solo_block_cycles = 44.3;  // to start each of an SM's
  double solo_fix_up_cycles = 2407;
  double solo_partial_bytes_per_sm_cycle = 5.426;
  double solo_sharpness = 1.993;
};

// clang-format on

}  // namespace tegula::plan::solo
