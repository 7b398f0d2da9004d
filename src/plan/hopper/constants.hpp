// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 8.93;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.4496;
  double lone_consumer_cycles = 2.955;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 135.8;
  double pairing = 0.4468;  // how much of an SM a block loses when two fit
  double signal_cycles = 0.8874;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 995.8;
  double producer_step_cycles = 184.4;
  double producer_box_cycles = 21.33;
  double store_box_cycles = 55.79;
  double short_store_bytes = 5.581;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 1.033;
  double narrow_store_slowdown = 1.542;
  double launch_cycles = 6631;
  double set_up_cycles = 264.6;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 21.59;
  double memory_idle_cycles = 3725;
  double memory_idle_set_up_cycles = 39.9;
  double plain_store_sum_cycles = 0.2884;  // for each sum of the tile, even one outside D
  double plain_store_turn_share = 0.6;  // of such stores' time, for which two consumers take turns
  double unheld_share = 0.2579;  // of a store with an epilogue, which holds no chunks back
  double gathering_bytes_per_cycle = 148.9;  // of shared memory, for transposed tf32
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 182.8;
  double swapped_promoted_per_cycle = 207.4;
  double shuffled_promoted_per_cycle = 9.793;
};

// clang-format on

}  // namespace tegula::plan::hopper
