// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 25.04;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2455;
  double lone_consumer_cycles = 2.429;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 114.6;
  double pairing = 0.3265;  // how much of an SM a block loses when two fit
  double signal_cycles = 1.034;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 866.7;
  double producer_step_cycles = 137;
  double producer_box_cycles = 51.63;
  double store_box_cycles = 30.95;
  double short_store_bytes = 14.33;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 3.528;
  double narrow_store_slowdown = 1.328;
  double launch_cycles = 1895;
  double set_up_cycles = 1301;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 128.5;
  double memory_idle_cycles = 1631;
  double memory_idle_set_up_cycles = 39.3;
};

// clang-format on

}  // namespace tegula::plan::hopper
