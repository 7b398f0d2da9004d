// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 1.04;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 47.96;
  double slice_request_cycles = 1.25;
  double bytes_in_one_slice = 512;
  double never_merged = 0.4143;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 3.229;  // at which half of the rest are merged
  double neighbours_to_merge = 6.821;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.2382;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.007171;  // and if the busy ones are scattered
  double split_line_penalty = 0.4799;  // for rows that straddle cache lines
  double split_sector_penalty = 1.161;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 7.262;  // for rows that lie outside the matrix
  double clipped_column_penalty = 5.321;  // and for the ends of rows that do
  double load_latency = 1561;
  double edge_share = 0.09169;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 629.4;
  double store_bytes_per_cycle = 29.32;
  double burst_slowdown = 0.02685;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.09407;  // when another warpgroup or block multiplies meanwhile
  // Of an epilogue. A lone warpgroup leaves more of the issue slots empty.
  double instructions_per_cycle = 131.9;
  double lone_instructions_per_cycle = 75.78;
  double instructions_per_load = 16.34;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 0.982;
  double write_slowdown = 1.21;
  double idle_sm_penalty = 0.01177;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3783;  // and if the busy ones are scattered
  double imbalance_share = 0.3112;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 55.41;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3007;  // the same, where K runs down the rows
  double shared_read_penalty = 0.363;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.4423;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 39.51;  // between the two halves of L2
  double half_busy_penalty = 0.04471;  // when so few SMs read that their places matter
  double crowding_penalty = 0.02451;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.535;
  double drifting_share = 0.2275;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.2917;  // a few late blocks delay the end almost as all would
  double memory_latency = 748.8;  // what the bytes in flight must cover
  double reduce_cycles = 1216;
  double reduce_cycles_per_block = 184.4;
  double reduce_bytes_per_cycle = 6.545;
  double exposed_reduce_share = 0.6461;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.6385;
  double fix_up_cycles = 1871;
  double fix_up_cycles_per_part = 9.693;
  double fix_up_bytes_per_sm_cycle = 13.97;
  double partial_bytes_per_cycle = 85.52;
  double exposed_partial_bytes_per_sm_cycle = 47.18;  // where memory does not hide them
  double partial_l2_share = 0.5655;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.821;
  double repack_cycles = 2005;
  double transposing_slowdown = 1.691;
  double repack_slowdown = 0.7367;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4073;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.623;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.8332;  // the same, on zeros
  double shared_read_energy = 0.001084;  // for a byte, as are the rest
  double shared_write_energy = 0.0002933;
  double l2_energy = 0.001341;
  double lone_request_energy = 0.001782;  // more, for a request that is not multicast
  double memory_energy = 0.01676;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 22.13;
  double store_sharpness = 1.04;
  double loop_sharpness = 5.216;
  double memory_sharpness = 5.554;
  double in_flight_sharpness = 4.216;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.2161;
  double sm_friction = 0.07207;
  double memory_friction = 0.01545;
};

// clang-format on

}  // namespace tegula::plan::cost
