// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 5.492;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.4436;
  double lone_consumer_cycles = 3.274;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 229.1;
  double pairing = 0.4365;  // how much of an SM a block loses when two fit
  double signal_cycles = 0.7223;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 975.3;
  double producer_step_cycles = 140.8;
  double producer_box_cycles = 15.84;
  double store_box_cycles = 48.49;
  double short_store_bytes = 4.769;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 0.9862;
  double narrow_store_slowdown = 1.571;
  double launch_cycles = 6909;
  double set_up_cycles = 238.7;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 44.5;
  double memory_idle_cycles = 3768;
  double memory_idle_set_up_cycles = 39.49;
  double plain_store_sum_cycles = 0.3536;  // for each sum of the tile, even one outside D
  double plain_store_turn_share = 0.429;  // of such stores' time, for which two consumers take turns
  double unheld_share = 0.2614;  // of a store with an epilogue, which holds no chunks back
  double gathering_bytes_per_cycle = 140.4;  // of shared memory, for transposed tf32
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 186.4;
  double swapped_promoted_per_cycle = 197.6;
  double shuffled_promoted_per_cycle = 9.252;
  // Packed weights. A block is what one wgmma takes, and a turn what a consumer issues at once.
  double decode_cycles = 4.293;  // for each block
  double decode_instruction_cycles = 1.456;
  double decode_step_cycles = 59.56;
  double decode_turn_cycles = 32.94;
  double decode_serial_share = 0.7602;  // how long a lone warp takes, over a full SM's time
  double decode_tensor_slowdown = 0.6287;
  double decode_sharpness = 6.083;
  double decode_row_cycles = 0.3126;  // for each block, and row of A
  double decode_launch_cycles = 158.1;
  double decode_fill_share = 0.4589;  // of the time to fill all rings, before the first stage is there
  double decode_load_share = 0.1424;   // of the loads' time, which decoding does not hide
};

// clang-format on

}  // namespace tegula::plan::hopper
