// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 0.9665;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 41.04;
  double never_merged = 0.198;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 6.023;  // at which half of the rest are merged
  double neighbours_to_merge = 7.428;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.3007;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.007832;  // and if the busy ones are scattered
  double split_line_penalty = 0.4912;  // for rows that straddle cache lines
  double split_sector_penalty = 0.8326;  // and that straddle their 32-byte sectors too
  double clipped_row_penalty = 7.425;  // for rows that lie outside the matrix
  double clipped_column_penalty = 4.432;  // and for the ends of rows that do
  double load_latency = 1482;
  double edge_share = 0.09822;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 545.9;
  double store_bytes_per_cycle = 26.28;
  double burst_slowdown = 0.03502;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.212;  // when another warpgroup or block multiplies meanwhile
  // Of an epilogue. A lone warpgroup leaves more of the issue slots empty.
  double instructions_per_cycle = 110;
  double lone_instructions_per_cycle = 80;
  double instructions_per_load = 10;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 0.9599;
  double write_slowdown = 1.141;
  double idle_sm_penalty = 0.01067;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.3428;  // and if the busy ones are scattered
  double imbalance_share = 0.2517;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 71.96;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.2992;  // the same, where K runs down the rows
  double shared_read_penalty = 0.2505;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.5175;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 37.71;  // between the two halves of L2
  double half_busy_penalty = 0.0387;  // when so few SMs read that their places matter
  double crowding_penalty = 0.02526;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.602;
  double drifting_share = 0.2192;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.2711;  // a few late blocks delay the end almost as all would
  double memory_latency = 866.1;  // what the bytes in flight must cover
  double reduce_cycles = 1148;
  double reduce_cycles_per_block = 140.6;
  double reduce_bytes_per_cycle = 6.376;
  double exposed_reduce_share = 0.7489;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.8386;
  double fix_up_cycles = 1667;
  double fix_up_cycles_per_part = 10.21;
  double fix_up_bytes_per_sm_cycle = 15.23;
  double partial_bytes_per_cycle = 68.88;
  double exposed_partial_bytes_per_sm_cycle = 36.38;  // where memory does not hide them
  double partial_l2_share = 0.6239;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 2.065;
  double repack_cycles = 2183;
  double transposing_slowdown = 1.569;
  double repack_slowdown = 0.7185;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.4445;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.563;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.7966;  // the same, on zeros
  double shared_read_energy = 0.001088;  // for a byte, as are the rest
  double shared_write_energy = 0.0002975;
  double l2_energy = 0.001425;
  double lone_request_energy = 0.001931;  // more, for a request that is not multicast
  double memory_energy = 0.01708;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 20.38;
  double store_sharpness = 1.189;
  double loop_sharpness = 4.991;
  double memory_sharpness = 7.818;
  double in_flight_sharpness = 4.378;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.1456;
  double sm_friction = 0.1383;
  double memory_friction = 0.01669;
};

// clang-format on

}  // namespace tegula::plan::cost
