// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 0.9776;     // over the datasheet's rate
  double narrow_wgmma_cycles = 12.64;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2122;
  double lone_consumer_cycles = 3.833;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.674;
  double ldmatrix_bytes_per_cycle = 94.24;
  double portable_step_cycles = 152.5;

  // Its loads.
  double sm_bytes_per_cycle = 108.8;
  double l2_bytes_per_sm_cycle = 35.65;
  double never_merged = 0.1967;        // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 10.67;     // at which half of the rest are merged
  double neighbours_to_merge = 5.012;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.4479;     // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.01914;  // and if the busy ones are scattered
  double pairing = 0.3531;                // how much of an SM a block loses when two fit
  double split_line_penalty = 0.1008;     // for rows that straddle cache lines
  double split_sector_penalty = 2.083;    // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 7.679;     // for rows that lie outside the matrix
  double clipped_column_penalty = 4.468;  // and for the ends of rows that do
  double load_latency = 1375;
  double edge_share = 0.05762;    // of a tile at the edge's excess, which the other tiles wait for
  double signal_cycles = 0.7623;  // for each warp that frees a stage, and each block that it tells
  double multicast_latency = 721.7;
  double producer_step_cycles = 128.5;
  double producer_box_cycles = 53.07;
  double copy_bytes_per_cycle = 39;   // by cp.async
  double elements_per_cycle = 2.948;  // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 418.6;
  double store_bytes_per_cycle = 24.41;
  double store_box_cycles = 28.11;
  double short_store_bytes = 14.53;  // a box with rows this short would be stored at half speed
  double plain_store_slowdown = 2.566;
  double narrow_store_slowdown = 1.371;
  double portable_store_slowdown = 3.164;
  double exposed_store_share = 0.2197;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8804;
  double write_slowdown = 0.9571;
  double idle_sm_penalty = 0.02544;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3032;  // and if the busy ones are scattered
  double imbalance_share = 0.1399;    // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 81.01;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.7285;           // the same, where K runs down the rows
  double shared_read_penalty = 0.2704;         // when several clusters wait for the same lines
  double streamed_read_penalty = 0.743;        // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 25.76;  // between the two halves of L2
  double half_busy_penalty =
      0.03331;  // when so few SMs read a large operand that their places matter
  double mostly_busy_penalty = 0.005159;
  double usable_l2_share = 0.9072;
  double drifting_share = 0.1321;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 1947;
  double set_up_cycles = 1240;      // hidden if the block fits beside the prior kernel's
  double set_up_exponent = 0.2691;  // a few late blocks delay the end almost as all would
  double portable_launch_cycles = 4140;
  double cluster_cycles = 296.7;
  double large_cluster_cycles = 12.94;  // for each sharer past two
  double memory_idle_cycles = 1517;
  double memory_latency = 929.1;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 45.07;
  double reduce_cycles = 756;
  double reduce_cycles_per_block = 229.5;
  double reduce_bytes_per_cycle = 23.32;  // from other blocks
  double own_reduce_bytes_per_cycle = 6.981;
  double exposed_reduce_share = 0.7675;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.3441;
  double fix_up_cycles = 870.4;
  double fix_up_cycles_per_part = 15.16;
  double fix_up_bytes_per_sm_cycle = 22.11;
  double partial_bytes_per_cycle = 66.45;
  double exposed_partial_bytes_per_sm_cycle = 10.89;  // where memory does not hide them
  double partial_l2_share = 0.768;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.978;
  double repack_cycles = 3787;
  double repack_slowdown = 0.9715;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4492;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.554;        // for a cycle's worth of multiply-adds
  double padding_energy = 0.6264;        // the same, on zeros
  double shared_read_energy = 0.002156;  // for a byte, as are the rest
  double shared_write_energy = 0.0007114;
  double l2_energy = 0.003765;
  double memory_energy = 0.0196;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 6.812;
  double store_sharpness = 1.655;
  double memory_sharpness = 9.173;
  double in_flight_sharpness = 1.957;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.1445;
  double multicast_friction = 0.00567;
  double memory_friction = 0.03701;
};

}  // namespace tegula::plan
