// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 0.9664;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 70.55;
  double slice_request_cycles = 0.5159;
  double bytes_in_one_slice = 788;
  double never_merged = 0.5467;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 2.972;  // at which half of the rest are merged
  double neighbours_to_merge = 10.01;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.2259;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.006876;  // and if the busy ones are scattered
  double split_line_penalty = 0.6764;  // for rows that straddle cache lines
  double split_sector_penalty = 0.7005;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 11.31;  // for rows that lie outside the matrix
  double clipped_column_penalty = 7.467;  // and for the ends of rows that do
  double load_latency = 806.9;
  double edge_share = 0.1279;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 649.2;
  double store_bytes_per_cycle = 31.81;
  double burst_slowdown = 0.02024;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.06783;  // when another warpgroup or block multiplies meanwhile
  // Of an epilogue. A lone warpgroup leaves more of the issue slots empty.
  double instructions_per_cycle = 154.7;
  double lone_instructions_per_cycle = 74.13;
  double instructions_per_load = 23.38;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 1.005;
  double write_slowdown = 1.391;
  double idle_sm_penalty = 0.01286;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3269;  // and if the busy ones are scattered
  double imbalance_share = 0.2633;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 42.37;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3033;  // the same, where K runs down the rows
  double shared_read_penalty = 0.4443;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.447;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 39.63;  // between the two halves of L2
  double half_busy_penalty = 0.04041;  // when so few SMs read that their places matter
  double crowding_penalty = 0.0297;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.6093;
  double drifting_share = 0.1658;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.289;  // a few late blocks delay the end almost as all would
  double memory_latency = 738.8;  // what the bytes in flight must cover
  double reduce_cycles = 864.7;
  double reduce_cycles_per_block = 114.4;
  double reduce_bytes_per_cycle = 5.472;
  double exposed_reduce_share = 0.8111;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.4944;
  double fix_up_cycles = 1927;
  double fix_up_cycles_per_part = 7.88;
  double fix_up_bytes_per_sm_cycle = 11.98;
  double partial_bytes_per_cycle = 66.58;
  double exposed_partial_bytes_per_sm_cycle = 57.65;  // where memory does not hide them
  double partial_l2_share = 0.3847;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.359;
  double repack_cycles = 1811;
  double transposing_slowdown = 2.286;
  double repack_slowdown = 0.7853;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4143;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.609;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.747;  // the same, on zeros
  double shared_read_energy = 0.001072;  // for a byte, as are the rest
  double shared_write_energy = 0.0003052;
  double l2_energy = 0.001606;
  double lone_request_energy = 0.002293;  // more, for a request that is not multicast
  double memory_energy = 0.01721;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 22.2;
  double store_sharpness = 1.088;
  double loop_sharpness = 2.289;
  double memory_sharpness = 5.053;
  double in_flight_sharpness = 4.076;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.202;
  double sm_friction = 0.05542;
  double memory_friction = 0.01494;
};

// clang-format on

}  // namespace tegula::plan::cost
