// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 3.934;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.4889;
  double lone_consumer_cycles = 3.919;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 240.6;
  double pairing = 0.4539;  // how much of an SM a block loses when two fit
  double signal_cycles = 0.629;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 1003;
  double producer_step_cycles = 133;
  double producer_box_cycles = 13.85;
  double store_box_cycles = 57.86;
  double short_store_bytes = 4.468;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 0.8928;
  double narrow_store_slowdown = 1.606;
  double launch_cycles = 6697;
  double set_up_cycles = 204.3;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 131.9;
  double memory_idle_cycles = 4465;
  double memory_idle_set_up_cycles = 39.25;
  double plain_store_sum_cycles = 0.3556;  // for each sum of the tile, even one outside D
  double plain_store_turn_share = 0.429;  // of such stores' time, for which two consumers take turns
  double unheld_share = 0.263;  // of a store with an epilogue, which holds no chunks back
  double gathering_bytes_per_cycle = 136.2;  // of shared memory, for transposed tf32
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 185;
  double swapped_promoted_per_cycle = 198.3;
  double shuffled_promoted_per_cycle = 9.222;
  // Packed weights. A block is what one wgmma takes, and a turn what a consumer issues at once.
  double decode_cycles = 4.131;  // for each block
  double decode_instruction_cycles = 1.556;
  double decode_step_cycles = 52.71;
  double decode_turn_cycles = 30.77;
  double decode_serial_share = 0.83;  // how long a lone warp takes, over a full SM's time
  double decode_tensor_slowdown = 0.6698;
  double decode_sharpness = 7.287;
  double decode_row_cycles = 0.3139;  // for each block, and row of A
  double decode_launch_cycles = 137.9;
  double decode_fill_share = 0.4001;  // of the time to fill all rings, before the first stage is there
  double decode_load_share = 0.1853;   // of the loads' time, which decoding does not hide
};

// clang-format on

}  // namespace tegula::plan::hopper
