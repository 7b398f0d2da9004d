// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 1.125;      // over the datasheet's rate
  double narrow_wgmma_cycles = 17.86;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2506;
  double lone_consumer_cycles = 12.69;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.672;
  double ldmatrix_bytes_per_cycle = 96.89;
  double portable_step_cycles = 151.4;

  // Its loads.
  double sm_bytes_per_cycle = 72.67;
  double l2_bytes_per_sm_cycle = 27.1;
  double never_merged = 0.1701;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 6.733;       // at which half of the rest are merged
  double neighbours_to_merge = 5.959;    // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.1323;       // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.151;   // and if the busy ones are scattered
  double pairing = 0.3657;               // how much of an SM a block loses when two fit
  double split_line_penalty = 0.459;     // for rows that straddle cache lines
  double split_sector_penalty = 0.3305;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 3.164;    // for rows that lie outside the matrix
  double clipped_column_penalty = 3.423;  // and for the ends of rows that do
  double load_latency = 1811;
  double multicast_latency = 498.1;
  double producer_step_cycles = 93.32;
  double producer_box_cycles = 81.51;
  double copy_bytes_per_cycle = 34.84;  // by cp.async
  double elements_per_cycle = 2.906;    // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 317.6;
  double store_bytes_per_cycle = 22.77;
  double plain_store_slowdown = 2.66;
  double portable_store_slowdown = 4.334;
  double exposed_store_share = 0.06271;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.7509;
  double write_slowdown = 1.302;
  double idle_sm_penalty = 0.03111;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.5333;  // and if the busy ones are scattered
  double imbalance_share = 0.1393;    // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 86.68;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 7.11;             // the same, where K runs down the rows
  double shared_read_penalty = 0.1011;         // when several clusters wait for the same lines
  double crossing_bytes_per_sm_cycle = 14.57;  // between the two halves of L2
  double usable_l2_share = 0.4313;
  double drifting_share = 0.4756;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 1741;
  double set_up_cycles = 2439;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 4404;
  double cluster_cycles = 214.9;
  double memory_idle_cycles = 2519;
  double memory_latency = 1777;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 361.2;
  double reduce_cycles = 395.1;
  double reduce_cycles_per_block = 109.9;
  double reduce_bytes_per_cycle = 4.014;  // from other blocks
  double own_reduce_bytes_per_cycle = 33.67;
  double memory_idle_reduce_share = 0.9266;
  double fix_up_cycles = 2805;
  double fix_up_cycles_per_part = 42.59;
  double fix_up_bytes_per_sm_cycle = 23.47;
  double partial_bytes_per_cycle = 15.38;
  double memory_idle_fix_up_share = 1.05;
  double repack_cycles = 2683;
  double repack_slowdown = 0.9836;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.5025;      // for a cycle's worth of multiply-adds
  double padding_energy = 0.7032;       // the same, on zeros
  double shared_read_energy = 0.00482;  // for a byte, as are the rest
  double shared_write_energy = 0.002208;
  double l2_energy = 0.005416;
  double memory_energy = 0.02641;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 10.31;
  double store_sharpness = 4.503;
  double memory_sharpness = 14.84;
  double in_flight_sharpness = 2.031;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.03032;
  double memory_friction = 0.03645;
  double sm_friction = 0.09112;
};

}  // namespace tegula::plan
