// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 1;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 41.71;
  double never_merged = 0.104;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 14.38;  // at which half of the rest are merged
  double neighbours_to_merge = 7.702;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.4323;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.007813;  // and if the busy ones are scattered
  double split_line_penalty = 0.2075;  // for rows that straddle cache lines
  double split_sector_penalty = 2.446;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 6.734;  // for rows that lie outside the matrix
  double clipped_column_penalty = 3.847;  // and for the ends of rows that do
  double load_latency = 1364;
  double edge_share = 0.09176;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 441.7;
  double store_bytes_per_cycle = 23.7;
  double burst_slowdown = 0.04831;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.3683;  // when another warpgroup or block multiplies meanwhile

  // Device memory.
  double memory_slowdown = 0.8878;
  double write_slowdown = 1.032;
  double idle_sm_penalty = 0.01014;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3755;  // and if the busy ones are scattered
  double imbalance_share = 0.1159;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 75.19;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3055;  // the same, where K runs down the rows
  double shared_read_penalty = 0.2304;  // when several clusters wait for the same lines
  double streamed_read_penalty = 0.6458;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 37.52;  // between the two halves of L2
  double half_busy_penalty = 0.04216;  // when so few SMs read that their places matter
  double usable_l2_share = 0.94;
  double drifting_share = 0.1928;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.292;  // a few late blocks delay the end almost as all would
  double memory_latency = 1216;  // what the bytes in flight must cover
  double reduce_cycles = 672.6;
  double reduce_cycles_per_block = 274;
  double reduce_bytes_per_cycle = 5.576;
  double exposed_reduce_share = 0.7168;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.3027;
  double fix_up_cycles = 1009;
  double fix_up_cycles_per_part = 19.32;
  double fix_up_bytes_per_sm_cycle = 21.23;
  double partial_bytes_per_cycle = 62.47;
  double exposed_partial_bytes_per_sm_cycle = 19.84;  // where memory does not hide them
  double partial_l2_share = 0.4171;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.907;
  double repack_cycles = 3881;
  double repack_slowdown = 0.9717;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4424;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.732;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.7429;  // the same, on zeros
  double shared_read_energy = 0.001076;  // for a byte, as are the rest
  double shared_write_energy = 0.0003059;
  double l2_energy = 0.001629;
  double lone_request_energy = 0.002346;  // more, for a request that is not multicast
  double memory_energy = 0.01736;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double loop_sharpness = 6.172;
  double memory_sharpness = 5.422;
  double in_flight_sharpness = 3.782;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.1977;
  double memory_friction = 0.01885;
};

// clang-format on

}  // namespace tegula::plan::cost
