// The fitted costs of the solo kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::solo {

// clang-format off
struct Constants {
  // Cycles of an SM, for one warp's share of each.
  double solo_load_cycles = 2.056;
  double solo_line_cycles = 0.1422;  // for each cache line that a load touches
  double solo_shuffle_cycles = 0.7188;
  double solo_multiply_slowdown = 0.2595;
  double solo_fp8_slowdown = 9.814;
  double solo_step_cycles = 3.628;
  double solo_tile_cycles = 41.37;
  double solo_staging_cycles = 0.9451;  // of 128 bytes of sums
  double solo_store_cycles = 2.534;

  // What one warp waits for, however idle its SM is.
  double solo_step_latency = 714.6;
  double solo_load_latency = 13.36;
  double solo_multiply_latency = 12.44;  // over the cycles that it would take a whole SM
  double solo_tile_latency = 1021;
  double solo_store_latency = 20.94;

  double solo_memory_slowdown = 1.072;
  double solo_run_bytes = 64.49;  // that reading or writing a run costs beside its own
  double solo_written_run_bytes = 81.55;
  double solo_missed_share = 0.307;  // of what another warp of the block has loaded
  double solo_sm_bytes_per_cycle = 48.94;
  double solo_launch_cycles = 5082;
  double solo_block_cycles = 55.39;  // to start each of an SM's
  double solo_fix_up_cycles = 2313;
  double solo_partial_bytes_per_sm_cycle = 4.891;
  double solo_sharpness = 1.927;
};

// clang-format on

}  // namespace tegula::plan::solo
