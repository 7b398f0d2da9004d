// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 12.38;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.4089;
  double lone_consumer_cycles = 2.707;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 125.8;
  double pairing = 0.4629;  // how much of an SM a block loses when two fit
  double signal_cycles = 1.033;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 878.2;
  double producer_step_cycles = 145.4;
  double producer_box_cycles = 31.31;
  double store_box_cycles = 51.01;
  double short_store_bytes = 8.8;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 2.021;
  double narrow_store_slowdown = 1.4;
  double launch_cycles = 6590;
  double set_up_cycles = 287.9;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 42.74;
  double memory_idle_cycles = 4365;
  double memory_idle_set_up_cycles = 39;
  double plain_store_sum_cycles = 0.1396;  // for each sum of the tile, even one outside D
  double unheld_share = 0.25;  // of a store with an epilogue, which holds no chunks back
  double gathering_bytes_per_cycle = 199;  // of shared memory, for transposed tf32
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 133.4;
  double swapped_promoted_per_cycle = 172.4;
  double shuffled_promoted_per_cycle = 16;
};

// clang-format on

}  // namespace tegula::plan::hopper
