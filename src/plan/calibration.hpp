// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 1.145;      // over the datasheet's rate
  double narrow_wgmma_cycles = 11.46;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.2102;
  double lone_consumer_cycles = 69.75;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.712;
  double ldmatrix_bytes_per_cycle = 91.95;
  double portable_step_cycles = 152.7;

  // Its loads.
  double sm_bytes_per_cycle = 84.16;
  double l2_bytes_per_sm_cycle = 52.91;
  double never_merged = 0.3162;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 13.26;       // at which half of the rest are merged
  double pairing = 0.8934;               // how much of an SM a block loses when two fit
  double split_line_penalty = 0.9377;    // for rows that straddle cache lines
  double split_sector_penalty = 0.6135;  // and that straddle their 32-byte sectors too
  double load_latency = 1331;
  double multicast_latency = 235.4;
  double producer_step_cycles = 73.17;
  double producer_box_cycles = 25.01;
  double copy_bytes_per_cycle = 24.36;  // by cp.async
  double elements_per_cycle = 2.963;    // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 255;
  double store_bytes_per_cycle = 17.23;
  double plain_store_slowdown = 2.36;
  double portable_store_slowdown = 3.546;
  double exposed_store_share = 0.09388;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8522;
  double write_slowdown = 0.6283;
  double imbalance_share = 0.0522;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 16.35;   // reads this long would take twice the time
  double usable_l2_share = 0.4375;
  double drifting_share = 0.3564;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 2471;
  double set_up_cycles = 1145;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 3753;
  double cluster_cycles = 141.6;
  double memory_idle_cycles = 578.3;
  double memory_latency = 1196;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 1564;
  double reduce_cycles = 1221;
  double reduce_cycles_per_block = 102;
  double reduce_bytes_per_cycle = 15.32;  // from other blocks
  double own_reduce_bytes_per_cycle = 43.65;
  double memory_idle_reduce_share = 2.184;
  double fix_up_cycles = 2639;
  double fix_up_cycles_per_part = 38.93;
  double fix_up_bytes_per_sm_cycle = 14.62;
  double partial_bytes_per_cycle = 47.06;
  double memory_idle_fix_up_share = 1.788;
  double repack_cycles = 3439;
  double repack_slowdown = 0.8591;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.28;         // for a cycle's worth of multiply-adds
  double padding_energy = 1.69;          // the same, on zeros
  double shared_read_energy = 0.001693;  // for a byte, as are the rest
  double shared_write_energy = 0.002083;
  double l2_energy = 0.01402;
  double memory_energy = 0.0528;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 4.149;
  double store_sharpness = 3.452;
  double memory_sharpness = 11.92;
  double in_flight_sharpness = 4.327;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.05416;
  double memory_friction = 0.04404;
  double sm_friction = 0.04274;
};

}  // namespace tegula::plan
