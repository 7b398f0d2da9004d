// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 0.9575;     // over the datasheet's rate
  double narrow_wgmma_cycles = 14.16;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2295;
  double lone_consumer_cycles = 17.46;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.936;
  double ldmatrix_bytes_per_cycle = 57.45;
  double portable_step_cycles = 147.5;

  // Its loads.
  double sm_bytes_per_cycle = 83.4;
  double l2_bytes_per_sm_cycle = 77.16;
  double never_merged = 0.4678;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 9.644;       // at which half of the rest are merged
  double neighbours_to_merge = 8.904;    // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.1002;       // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.4519;  // and if the busy ones are scattered
  double pairing = 0.8914;               // how much of an SM a block loses when two fit
  double split_line_penalty = 0.3942;    // for rows that straddle cache lines
  double split_sector_penalty = 0.4463;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 2;        // for rows that lie outside the matrix
  double clipped_column_penalty = 2;     // and for the ends of rows that do
  double load_latency = 1632;
  double multicast_latency = 486.9;
  double producer_step_cycles = 171.1;
  double producer_box_cycles = 29.85;
  double copy_bytes_per_cycle = 37.67;  // by cp.async
  double elements_per_cycle = 2.625;    // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 213.4;
  double store_bytes_per_cycle = 25.31;
  double plain_store_slowdown = 3.238;
  double portable_store_slowdown = 8.189;
  double exposed_store_share = 0.0703;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.575;
  double write_slowdown = 1.504;
  double idle_sm_penalty = 0.01678;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.7312;  // and if the busy ones are scattered
  double imbalance_share = 0.1314;    // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 10.66;     // reads this long would take twice the time
  double crossing_bytes_per_sm_cycle = 14.23;  // between the two halves of L2
  double usable_l2_share = 0.4937;
  double drifting_share = 0.5197;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 2554;
  double set_up_cycles = 2246;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 3121;
  double cluster_cycles = 274;
  double memory_idle_cycles = 841.7;
  double memory_latency = 1053;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 1527;
  double reduce_cycles = 797;
  double reduce_cycles_per_block = 176.2;
  double reduce_bytes_per_cycle = 12.89;  // from other blocks
  double own_reduce_bytes_per_cycle = 26.42;
  double memory_idle_reduce_share = 2.101;
  double fix_up_cycles = 3903;
  double fix_up_cycles_per_part = 69.75;
  double fix_up_bytes_per_sm_cycle = 30.37;
  double partial_bytes_per_cycle = 25.06;
  double memory_idle_fix_up_share = 1.02;
  double repack_cycles = 3100;
  double repack_slowdown = 0.8649;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.428;        // for a cycle's worth of multiply-adds
  double padding_energy = 0.5995;        // the same, on zeros
  double shared_read_energy = 0.006221;  // for a byte, as are the rest
  double shared_write_energy = 0.002017;
  double l2_energy = 0.006468;
  double memory_energy = 0.02776;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 14.29;
  double store_sharpness = 4.045;
  double memory_sharpness = 27.83;
  double in_flight_sharpness = 1.482;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.04617;
  double memory_friction = 0.03116;
  double sm_friction = 0.2791;
};

}  // namespace tegula::plan
