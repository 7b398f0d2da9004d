// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 1.13;       // over the datasheet's rate
  double narrow_wgmma_cycles = 16.54;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2453;
  double lone_consumer_cycles = 14.75;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.752;
  double ldmatrix_bytes_per_cycle = 93.83;
  double portable_step_cycles = 152.3;

  // Its loads.
  double sm_bytes_per_cycle = 74.02;
  double l2_bytes_per_sm_cycle = 27.5;
  double never_merged = 0.1792;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 7.66;        // at which half of the rest are merged
  double neighbours_to_merge = 8.196;    // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.1252;       // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.1251;  // and if the busy ones are scattered
  double pairing = 0.2848;               // how much of an SM a block loses when two fit
  double split_line_penalty = 0.5165;    // for rows that straddle cache lines
  double split_sector_penalty = 0.8097;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 3.849;    // for rows that lie outside the matrix
  double clipped_column_penalty = 3.624;  // and for the ends of rows that do
  double load_latency = 1870;
  double multicast_latency = 651.8;
  double producer_step_cycles = 88.86;
  double producer_box_cycles = 90.58;
  double copy_bytes_per_cycle = 39.17;  // by cp.async
  double elements_per_cycle = 2.863;    // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 310.6;
  double store_bytes_per_cycle = 19.19;
  double plain_store_slowdown = 2.493;
  double portable_store_slowdown = 4.184;
  double exposed_store_share = 0.0676;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8336;
  double write_slowdown = 1.291;
  double idle_sm_penalty = 0.0357;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.507;  // and if the busy ones are scattered
  double imbalance_share = 0.1535;   // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 79.37;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 5.528;            // the same, where K runs down the rows
  double shared_read_penalty = 0.3803;         // when several clusters wait for the same lines
  double crossing_bytes_per_sm_cycle = 9.691;  // between the two halves of L2
  double usable_l2_share = 0.4134;
  double drifting_share = 0.5268;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 1717;
  double set_up_cycles = 2372;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 3926;
  double cluster_cycles = 187.8;
  double memory_idle_cycles = 2417;
  double memory_latency = 1835;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 211;
  double reduce_cycles = 619.8;
  double reduce_cycles_per_block = 87.78;
  double reduce_bytes_per_cycle = 3.517;  // from other blocks
  double own_reduce_bytes_per_cycle = 31.09;
  double memory_idle_reduce_share = 0.8021;
  double fix_up_cycles = 3085;
  double fix_up_cycles_per_part = 62.64;
  double fix_up_bytes_per_sm_cycle = 28.57;
  double partial_bytes_per_cycle = 11.09;
  double memory_idle_fix_up_share = 0.9932;
  double repack_cycles = 2622;
  double repack_slowdown = 0.9321;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.3756;       // for a cycle's worth of multiply-adds
  double padding_energy = 0.6316;        // the same, on zeros
  double shared_read_energy = 0.005638;  // for a byte, as are the rest
  double shared_write_energy = 0.002167;
  double l2_energy = 0.006033;
  double memory_energy = 0.02707;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 10.76;
  double store_sharpness = 3.648;
  double memory_sharpness = 24.18;
  double in_flight_sharpness = 1.92;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.03315;
  double multicast_friction = 0.03465;
  double memory_friction = 0.04354;
  double sm_friction = 0.0737;
};

}  // namespace tegula::plan
