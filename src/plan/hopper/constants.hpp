// The fitted costs of the Hopper kernel: see plan/cost/constants.hpp.
#pragma once

namespace tegula::plan::hopper {

// clang-format off
struct Constants {
  double narrow_wgmma_cycles = 3.643;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.495;
  double lone_consumer_cycles = 5.599;  // each step, when no other warpgroup fills the gaps
  double sm_bytes_per_cycle = 375.1;
  double pairing = 0.4658;  // how much of an SM a block loses when two fit
  double signal_cycles = 0.4865;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 762.7;
  double producer_step_cycles = 136.4;
  double producer_box_cycles = 12.18;
  double store_box_cycles = 58.36;
  double short_store_bytes = 4.177;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 0.753;
  double narrow_store_slowdown = 2.095;
  double launch_cycles = 6331;
  double set_up_cycles = 145.9;  // hidden if the block fits beside the prior kernel's
  double cluster_cycles = 320.9;
  double cluster_load_share = 0.03954;  // of one tile's loads, for which its blocks wait for each other
  double memory_idle_cycles = 4707;
  double memory_idle_set_up_cycles = 38.63;
  double plain_store_sum_cycles = 0.4174;  // for each sum of the tile, even one outside D
  double plain_store_sharing = 0.7272;  // the power of the consumers' number that divides this
  double plain_store_turn_share = 0.429;  // of such stores' time, for which two consumers take turns
  double epilogue_unheld_share = 0.2853;  // of a store with an epilogue, which holds no chunks back
  double epilogue_chunk_cycles = 238.5;  // for each chunk of an input, or of a further output
  double epilogue_late_cycles = 1177;  // for a chunk of inputs that one buffer could not fetch ahead
  double epilogue_traffic_share = 0.2904;  // of memory's time for those, if no warpgroup multiplies
  double epilogue_beside_share = 0.07173;  // of the whole epilogue, if one does
  double epilogue_crossing_cycles = 0.1;  // for each sum of a total that runs across the lanes
  double gathering_bytes_per_cycle = 136;  // of shared memory, for transposed tf32
  double transposing_step_cycles = 147.3;
  double transposing_bytes_per_cycle = 35.31;
  // Promoting sums. Columns that do not share a scale pass theirs from lane to lane.
  double promoted_per_cycle = 144.2;
  double swapped_promoted_per_cycle = 189.7;
  double shuffled_promoted_per_cycle = 9.211;
  // Packed weights. A block is what one wgmma takes, and a turn what a consumer issues at once.
  double decode_cycles = 3.584;  // for each block
  double decode_instruction_cycles = 1.379;
  double decode_step_cycles = 40.9;
  double decode_turn_cycles = 27.86;
  double decode_serial_share = 0.8706;  // how long a lone warp takes, over a full SM's time
  double decode_tensor_slowdown = 0.7484;
  double decode_sharpness = 9.528;
  double decode_row_cycles = 0.314;  // for each block, and row of A
  double decode_launch_cycles = 111.4;
  double decode_fill_share = 0.3019;  // of the time to fill all rings, before the first stage is there
  double decode_in_flight_cycles = 4902;  // of that time, which it takes to keep memory busy
  double decode_backlog_share = 0.7379;  // of the rest, for which decoding outlasts the loads
  double decode_load_share = 0.1898;   // of the loads' time, which decoding does not hide
};

// clang-format on

}  // namespace tegula::plan::hopper
