// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 1.083;      // over the datasheet's rate
  double narrow_wgmma_cycles = 10.02;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.1963;
  double lone_consumer_cycles = 14.86;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.674;
  double ldmatrix_bytes_per_cycle = 93.77;
  double portable_step_cycles = 152.7;

  // Its loads.
  double sm_bytes_per_cycle = 111.5;
  double l2_bytes_per_sm_cycle = 32.81;
  double never_merged = 0.2415;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 7.165;       // at which half of the rest are merged
  double neighbours_to_merge = 13.5;     // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.06017;      // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.1778;  // and if the busy ones are scattered
  double pairing = 0.31;                 // how much of an SM a block loses when two fit
  double split_line_penalty = 0.4342;    // for rows that straddle cache lines
  double split_sector_penalty = 0.5886;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 6.075;    // for rows that lie outside the matrix
  double clipped_column_penalty = 7.086;  // and for the ends of rows that do
  double load_latency = 1502;
  double multicast_latency = 323.7;
  double producer_step_cycles = 143.2;
  double producer_box_cycles = 46.91;
  double copy_bytes_per_cycle = 38.76;  // by cp.async
  double elements_per_cycle = 2.948;    // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 216;
  double store_bytes_per_cycle = 25.11;
  double plain_store_slowdown = 1.814;
  double narrow_store_slowdown = 1.266;
  double portable_store_slowdown = 3.105;
  double exposed_store_share = 0.1012;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8624;
  double write_slowdown = 1.11;
  double idle_sm_penalty = 0.02734;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.4486;  // and if the busy ones are scattered
  double imbalance_share = 0.1979;    // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 98.37;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 7.544;            // the same, where K runs down the rows
  double shared_read_penalty = 0.6317;         // when several clusters wait for the same lines
  double streamed_read_penalty = 0.7298;       // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 11.99;  // between the two halves of L2
  double usable_l2_share = 0.6389;
  double drifting_share = 0.1884;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 2311;
  double set_up_cycles = 1402;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 4127;
  double cluster_cycles = 194.6;
  double memory_idle_cycles = 896.7;
  double memory_latency = 1309;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 113.6;
  double reduce_cycles = 595.1;
  double reduce_cycles_per_block = 120;
  double reduce_bytes_per_cycle = 7.197;  // from other blocks
  double own_reduce_bytes_per_cycle = 56.53;
  double exposed_reduce_share = 0.7801;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 2.078;
  double fix_up_cycles = 2609;
  double fix_up_cycles_per_part = 74.14;
  double fix_up_bytes_per_sm_cycle = 48.24;
  double partial_bytes_per_cycle = 30.44;
  double memory_idle_fix_up_share = 1.654;
  double repack_cycles = 3122;
  double repack_slowdown = 0.8758;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.7715;       // for a cycle's worth of multiply-adds
  double padding_energy = 0.4367;        // the same, on zeros
  double shared_read_energy = 0.003057;  // for a byte, as are the rest
  double shared_write_energy = 0.001733;
  double l2_energy = 0.004951;
  double memory_energy = 0.02541;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 6.391;
  double store_sharpness = 4.865;
  double memory_sharpness = 12.04;
  double in_flight_sharpness = 1.465;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.06031;
  double multicast_friction = 0.1632;
  double memory_friction = 0.03629;
};

}  // namespace tegula::plan
