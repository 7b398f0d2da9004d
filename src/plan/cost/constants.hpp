// The cost model's constants that all families share. bench/calibrate.cpp fits them to timings and
// rewrites the numbers here, so each is a positive double on a line of its own.
#pragma once

namespace tegula::plan::cost {

// clang-format off
// Times are in cycles of the device's highest clock, so that they carry over to other cards.
struct Constants {
  // A step on the tensor cores.
  double tensor_slowdown = 1.001;  // over the datasheet's rate

  // Its loads.
  double l2_bytes_per_sm_cycle = 98.18;
  double slice_request_cycles = 0.2814;
  double bytes_in_one_slice = 2700;
  double split_request_penalty = 0.5796;  // in such a slice, for rows that straddle cache lines
  double never_merged = 0.7553;  // the share of shared loads that reach L2 all the same
  double sharers_to_merge = 2.623;  // at which half of the rest are merged
  double neighbours_to_merge = 9.748;  // the same, for sharers that follow each other in the grid
  double idle_path_share = 0.2559;  // of the bandwidth of L2 that idle SMs take with them
  double scattered_path_share = 0.006453;  // and if the busy ones are scattered
  double split_line_penalty = 0.7705;  // for rows that straddle cache lines
  double split_sector_penalty = 1.033;  // and that straddle their 32-byte sectors too
  double mid_sector_penalty = 1.41;  // where only every other tile starts within a sector
  double clipped_row_penalty = 12.93;  // for rows that lie outside the matrix
  double clipped_column_penalty = 6.798;  // and for the ends of rows that do
  double clipped_queue_cycles = 0.04384;  // which all blocks wait for each such row of any one
  double clipped_end_queue_cycles = 0.03372;  // and for each such end
  double load_latency = 619.9;
  double edge_share = 0.2141;  // of the delay of a tile at the edge, which the rest wait for

  // Storing a tile.
  double store_cycles = 887.8;
  double store_bytes_per_cycle = 107.4;
  double burst_slowdown = 0.01694;  // when all blocks store at once into a full L2
  double exposed_store_share = 0.04496;  // when another warpgroup or block multiplies meanwhile
  // An epilogue's instructions. A lone warpgroup leaves more of the issue slots empty.
  double epilogue_per_cycle = 150.6;
  double epilogue_lone_per_cycle = 101.6;
  double epilogue_load_instructions = 21.21;  // with the time that it waits

  // Device memory.
  double memory_slowdown = 0.973;
  double write_slowdown = 1.433;
  double idle_sm_penalty = 0.01607;  // for the paths to memory that idle SMs leave unused
  double scattered_penalty = 0.2833;  // and if the busy ones are scattered
  double imbalance_share = 0.2895;  // of the busiest SM's excess work, which memory waits for
  double short_run_bytes = 51.64;  // a ring that holds so much of each row would read at half speed
  double short_panel_bytes = 0.3295;  // the same, where K runs down the rows
  double shared_read_penalty = 0.4956;  // when several clusters wait for the same cache lines
  double streamed_read_penalty = 0.4622;  // and when those lie far apart in the grid
  double crossing_bytes_per_sm_cycle = 39.1;  // between the two halves of L2
  double half_busy_penalty = 0.03975;  // when so few SMs read that their places matter
  double crowding_penalty = 0.0401;  // blocks that fit two to an SM sometimes crowd onto half of them
  double usable_l2_share = 0.59;
  double drifting_share = 0.1276;  // of shared loads that miss L2 when workers are out of step

  // Once a call.
  double set_up_exponent = 0.2779;  // a few late blocks delay the end almost as all would
  double memory_latency = 731.1;  // what the bytes in flight must cover
  double reduce_cycles = 1162;
  double reduce_cycles_per_block = 82.78;
  double reduce_bytes_per_cycle = 6.052;
  double exposed_reduce_share = 0.8319;  // when the next kernel starts beside it
  double memory_idle_reduce_share = 0.5962;
  double fix_up_cycles = 1801;
  double fix_up_cycles_per_part = 7.635;
  double fix_up_bytes_per_sm_cycle = 21.08;
  double partial_bytes_per_cycle = 32.82;
  double exposed_partial_bytes_per_sm_cycle = 93.12;  // where memory does not hide them
  double partial_l2_share = 0.2253;  // at which half of the partial sums go to memory and back
  double memory_idle_fix_up_share = 1.427;
  double repack_cycles = 1921;
  double transposing_slowdown = 1.825;
  double repack_slowdown = 0.8467;

  // At the power limit the clock falls, but less than the power rises, since the voltage falls too.
  double throttle_exponent = 0.3773;
  // Energy, in cycles of one SM's share of the power.
  double multiply_energy = 1.571;  // for a cycle's worth of multiply-adds
  double padding_energy = 0.7508;  // the same, on zeros
  double shared_read_energy = 0.001065;  // for a byte, as are the rest
  double shared_write_energy = 0.0003042;
  double l2_energy = 0.001567;
  double lone_request_energy = 0.002187;  // more, for a request that is not multicast
  double memory_energy = 0.01701;

  // How sharply the slowest of several limits takes over: the exponents of their norms.
  double power_sharpness = 22.13;
  double store_sharpness = 1.379;
  double epilogue_sharpness = 1.516;
  double loop_sharpness = 1.954;
  double memory_sharpness = 4.53;
  double in_flight_sharpness = 3.865;

  // Queues delay a kernel by a share of the time that these are busy.
  double l2_friction = 0.3051;
  double sm_friction = 0.0473;
  double memory_friction = 0.01488;
};

// clang-format on

}  // namespace tegula::plan::cost
