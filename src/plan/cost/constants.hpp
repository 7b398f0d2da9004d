// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 1.009;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 53.45;
  double slice_request_cycles = 0.7795;
  double bytes_in_one_slice = 605.7;
  double never_merged = 0.4568;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 3.256;  // at which half of the rest are merged
  double neighbours_to_merge = 7.341;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.2324;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.007065;  // and if the busy ones are scattered
  double split_line_penalty = 0.4727;  // for rows that straddle cache lines
  double split_sector_penalty = 1.339;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 7.047;  // for rows that lie outside the matrix
  double clipped_column_penalty = 5.485;  // and for the ends of rows that do
  double load_latency = 1250;
  double edge_share = 0.09846;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 486.3;
  double store_bytes_per_cycle = 27.3;
  double burst_slowdown = 0.0242;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.08321;  // when another warpgroup or block multiplies meanwhile
  // Of an epilogue. A lone warpgroup leaves more of the issue slots empty.
  double instructions_per_cycle = 133.4;
  double lone_instructions_per_cycle = 76.5;
  double instructions_per_load = 17.57;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 0.993;
  double write_slowdown = 1.14;
  double idle_sm_penalty = 0.01206;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3891;  // and if the busy ones are scattered
  double imbalance_share = 0.3093;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 54.74;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3005;  // the same, where K runs down the rows
  double shared_read_penalty = 0.3704;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.4678;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 39.75;  // between the two halves of L2
  double half_busy_penalty = 0.04294;  // when so few SMs read that their places matter
  double crowding_penalty = 0.02548;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.5239;
  double drifting_share = 0.2217;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.2835;  // a few late blocks delay the end almost as all would
  double memory_latency = 754.2;  // what the bytes in flight must cover
  double reduce_cycles = 1076;
  double reduce_cycles_per_block = 183.1;
  double reduce_bytes_per_cycle = 6.598;
  double exposed_reduce_share = 0.658;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.6462;
  double fix_up_cycles = 1777;
  double fix_up_cycles_per_part = 9.65;
  double fix_up_bytes_per_sm_cycle = 14.18;
  double partial_bytes_per_cycle = 90.79;
  double exposed_partial_bytes_per_sm_cycle = 49.95;  // where memory does not hide them
  double partial_l2_share = 0.5666;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.836;
  double repack_cycles = 1794;
  double transposing_slowdown = 2.168;
  double repack_slowdown = 0.8058;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4289;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.675;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.7443;  // the same, on zeros
  double shared_read_energy = 0.001074;  // for a byte, as are the rest
  double shared_write_energy = 0.0003056;
  double l2_energy = 0.00162;
  double lone_request_energy = 0.002323;  // more, for a request that is not multicast
  double memory_energy = 0.0173;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 22.14;
  double store_sharpness = 1.037;
  double loop_sharpness = 3.841;
  double memory_sharpness = 5.205;
  double in_flight_sharpness = 4.188;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.2218;
  double sm_friction = 0.06814;
  double memory_friction = 0.01518;
};

// clang-format on

}  // namespace tegula::plan::cost
