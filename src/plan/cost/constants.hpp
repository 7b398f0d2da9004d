// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 0.9991;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 94.48;
  double slice_request_cycles = 0.2934;
  double bytes_in_one_slice = 1026;
  double split_request_penalty = 0.9049;  // in such a slice, for rows that straddle cache lines
  double never_merged = 0.7914;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 2.699;  // at which half of the rest are merged
  double neighbours_to_merge = 9.23;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.2326;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.006688;  // and if the busy ones are scattered
  double split_line_penalty = 0.6697;  // for rows that straddle cache lines
  double split_sector_penalty = 1.025;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 12.27;  // for rows that lie outside the matrix
  double clipped_column_penalty = 8.574;  // and for the ends of rows that do
  double load_latency = 610.3;
  double edge_share = 0.1852;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 749.1;
  double store_bytes_per_cycle = 54.3;
  double burst_slowdown = 0.01857;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.05634;  // when another warpgroup or block multiplies meanwhile
  // Of an epilogue. A lone warpgroup leaves more of the issue slots empty.
  double instructions_per_cycle = 181.1;
  double lone_instructions_per_cycle = 82.18;
  double instructions_per_load = 27.14;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 1.007;
  double write_slowdown = 1.387;
  double idle_sm_penalty = 0.01405;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.275;  // and if the busy ones are scattered
  double imbalance_share = 0.2842;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 43.93;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3137;  // the same, where K runs down the rows
  double shared_read_penalty = 0.5475;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.5511;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 39.32;  // between the two halves of L2
  double half_busy_penalty = 0.0388;  // when so few SMs read that their places matter
  double crowding_penalty = 0.03642;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.6257;
  double drifting_share = 0.143;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.2959;  // a few late blocks delay the end almost as all would
  double memory_latency = 676.7;  // what the bytes in flight must cover
  double reduce_cycles = 1015;
  double reduce_cycles_per_block = 91.78;
  double reduce_bytes_per_cycle = 5.92;
  double exposed_reduce_share = 0.8056;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.6442;
  double fix_up_cycles = 1834;
  double fix_up_cycles_per_part = 8.489;
  double fix_up_bytes_per_sm_cycle = 14.28;
  double partial_bytes_per_cycle = 52.47;
  double exposed_partial_bytes_per_sm_cycle = 72.61;  // where memory does not hide them
  double partial_l2_share = 0.3838;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.457;
  double repack_cycles = 1708;
  double transposing_slowdown = 1.653;
  double repack_slowdown = 0.8424;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.3962;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.567;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.749;  // the same, on zeros
  double shared_read_energy = 0.001069;  // for a byte, as are the rest
  double shared_write_energy = 0.0003048;
  double l2_energy = 0.001589;
  double lone_request_energy = 0.002247;  // more, for a request that is not multicast
  double memory_energy = 0.01711;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 22.21;
  double store_sharpness = 1.191;
  double loop_sharpness = 2.173;
  double memory_sharpness = 4.96;
  double in_flight_sharpness = 4.097;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.237;
  double sm_friction = 0.04808;
  double memory_friction = 0.0146;
};

// clang-format on

}  // namespace tegula::plan::cost
