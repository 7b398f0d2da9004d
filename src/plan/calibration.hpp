// The cost model's constants. bench/calibrate.cpp fits them to measurements and rewrites the
// numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan {

// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Calibration {
  // A step on the tensor cores.
  double tensor_slowdown = 1.08;    // over the datasheet's rate
  double narrow_wgmma_cycles = 18;  // a narrow instruction waits for its operands
  double narrow_wgmma_per_column = 0.25;
  double lone_consumer_cycles = 20;  // each step, when no other warpgroup fills the gaps
  double mma_sync_slowdown = 1.6;
  double ldmatrix_bytes_per_cycle = 100;
  double portable_step_cycles = 150;

  // Its loads.
  double sm_bytes_per_cycle = 55;
  double l2_bytes_per_sm_cycle = 35;
  double split_line_penalty = 0.5;    // for rows that straddle cache lines
  double split_sector_penalty = 0.3;  // and that straddle their 32-byte sectors too
  double load_latency = 1300;
  double multicast_latency = 200;
  double producer_step_cycles = 80;
  double producer_box_cycles = 30;
  double copy_bytes_per_cycle = 30;  // by cp.async
  double elements_per_cycle = 3;     // of an unaligned operand that is not repacked

  // Storing a tile.
  double store_cycles = 300;
  double store_bytes_per_cycle = 32;
  double plain_store_slowdown = 2;
  double portable_store_slowdown = 3;
  double exposed_store_share = 0.1;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 1.07;
  double write_slowdown = 1.1;
  double short_run_bytes = 10;  // reads this long would take twice the time
  double usable_l2_share = 0.4;
  double drifting_share = 0.3;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double launch_cycles = 3000;
  double set_up_cycles = 1500;  // hidden if the block fits beside the prior kernel's
  double portable_launch_cycles = 4000;
  double cluster_cycles = 200;
  double memory_idle_cycles = 1000;
  double memory_idle_set_up_cycles = 2500;
  double reduce_cycles = 900;
  double reduce_cycles_per_block = 50;
  double reduce_bytes_per_cycle = 30;
  double memory_idle_reduce_share = 0.5;
  double fix_up_cycles = 3000;
  double fix_up_cycles_per_part = 30;
  double fix_up_bytes_per_sm_cycle = 15;
  double partial_bytes_per_cycle = 25;
  double memory_idle_fix_up_share = 0.7;
  double repack_cycles = 3000;
  double repack_slowdown = 1.1;

  // At the power limit, time follows energy. These are in cycles of one SM's share of the power.
  double multiply_energy = 1.0;       // for a cycle's worth of multiply-adds
  double padding_energy = 0.4;        // the same, on zeros
  double shared_read_energy = 0.002;  // for a byte, as are the rest
  double shared_write_energy = 0.002;
  double l2_energy = 0.008;
  double memory_energy = 0.03;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 5;
  double store_sharpness = 4;
  double memory_sharpness = 5;
  double power_sharpness = 6;
};

}  // namespace tegula::plan
