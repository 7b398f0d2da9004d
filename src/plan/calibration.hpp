// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 0.8898;    // over the datasheet's rate
  double narrow_wgmma_cycles = 7.095;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.1738;
  double lone_consumer_cycles = 50.22;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 3.151;
  double ldmatrix_bytes_per_cycle = 116.6;
  double portable_step_cycles = 143.2;

  // Its loads.
  double sm_bytes_per_cycle = 102.3;
  double l2_bytes_per_sm_cycle = 55.46;
  double never_merged = 0.1709;          // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 15.77;        // at which half of the rest are merged
  double idle_path_share = 0.0598;      // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.3627;  // and if the busy ones are scattered
  double pairing = 0.8913;               // how much of an SM a block loses when two fit
  double split_line_penalty = 0.3291;    // for rows that straddle cache lines
  double split_sector_penalty = 0.5456;  // and that straddle their 32-byte sectors too
  double clipping_penalty = 2.091;      // for the part of a row that lies outside the matrix
  double load_latency = 1091;
  double multicast_latency = 174.5;
  double producer_step_cycles = 55.97;
  double producer_box_cycles = 19.54;
  double copy_bytes_per_cycle = 48.35;  // by cp.async
  double elements_per_cycle = 2.716;     // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 278.2;
  double store_bytes_per_cycle = 26.68;
  double plain_store_slowdown = 2.612;
  double portable_store_slowdown = 6.192;
  double exposed_store_share = 0.1066;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8005;
  double write_slowdown = 1.146;
  double idle_sm_penalty = 0.01772;   // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3798;  // and if the busy ones are scattered
  double imbalance_share = 0.1198;    // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 13.52;     // reads this long would take twice the time
  double usable_l2_share = 0.4591;
  double drifting_share = 0.4746;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 2284;
  double set_up_cycles = 1683;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 3346;
  double cluster_cycles = 333.5;
  double memory_idle_cycles = 1364;
  double memory_latency = 810.4;  // what the bytes in flight must cover
  double memory_idle_set_up_cycles = 1168;
  double reduce_cycles = 964.7;
  double reduce_cycles_per_block = 190.5;
  double reduce_bytes_per_cycle = 18.73;  // from other blocks
  double own_reduce_bytes_per_cycle = 20.42;
  double memory_idle_reduce_share = 1.557;
  double fix_up_cycles = 3226;
  double fix_up_cycles_per_part = 66.57;
  double fix_up_bytes_per_sm_cycle = 22.96;
  double partial_bytes_per_cycle = 18.78;
  double memory_idle_fix_up_share = 1.103;
  double repack_cycles = 3648;
  double repack_slowdown = 0.7926;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 0.5895;       // for a cycle's worth of multiply-adds
  double padding_energy = 0.4099;        // the same, on zeros
  double shared_read_energy = 0.002181;  // for a byte, as are the rest
  double shared_write_energy = 0.001594;
  double l2_energy = 0.00545;
  double memory_energy = 0.03076;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 3.936;
  double store_sharpness = 2.28;
  double memory_sharpness = 19.9;
  double in_flight_sharpness = 4.369;

  // Queues delay a kernel by a share of the time that these are busy, even far from their limits.
  double l2_friction = 0.0534;
  double memory_friction = 0.03555;
  double sm_friction = 0.446;
};

}  // namespace tegula::plan
