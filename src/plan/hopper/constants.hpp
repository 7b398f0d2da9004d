// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 8.031;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.4516;
  double lone_consumer_cycles = 3.018;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 148.3;
  double pairing = 0.4825;  // how much of an SM a block loses when two fit
  double signal_cycles = 0.8428;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 1155;
  double producer_step_cycles = 180;
  double producer_box_cycles = 19.94;
  double store_box_cycles = 52.06;
  double short_store_bytes = 5.161;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 1.05;
  double narrow_store_slowdown = 1.479;
  double launch_cycles = 6878;
  double set_up_cycles = 259.2;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 25.98;
  double memory_idle_cycles = 3601;
  double memory_idle_set_up_cycles = 39.92;
  double plain_store_sum_cycles = 0.3643;  // for each sum of the tile, even one outside D
  double plain_store_turn_share = 0.429;  // of such stores' time, for which two consumers take turns
  double unheld_share = 0.2591;  // of a store with an epilogue, which holds no chunks back
  double gathering_bytes_per_cycle = 148.9;  // of shared memory, for transposed tf32
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 184.2;
  double swapped_promoted_per_cycle = 200.2;
  double shuffled_promoted_per_cycle = 9.426;
  // Packed weights. A block is what one wgmma takes, and a turn what a consumer issues at once.
  double decode_cycles = 4.552;  // for each block
  double decode_instruction_cycles = 1.433;
  double decode_step_cycles = 68.87;
  double decode_turn_cycles = 37.6;
  double decode_serial_share = 0.683;  // how long a lone warp takes, over a full SM's time
  double decode_tensor_slowdown = 0.6593;
  double decode_sharpness = 3.826;
  double decode_row_cycles = 0.2893;  // for each block, and row of A
  double decode_launch_cycles = 195.1;
  double decode_fill_share = 0.5542;  // of the time to fill all rings, before the first stage is there
  double decode_load_share = 0.1468;   // of the loads' time, which decoding does not hide
};

// clang-format on

}  // namespace tegula::plan::hopper
