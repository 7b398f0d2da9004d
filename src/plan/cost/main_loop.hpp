// How long the busiest SM takes to load, multiply and store its tiles.
#pragma once

#include "plan/cost/run.hpp"

namespace tegula::plan::cost {

// What the matrix instructions of one step read from shared memory.
double shared_read_bytes(const Run& run);

double multiply_time(const Run& run);
double load_time(const Run& run);

// The time of a loop that takes so long without its stores.
double with_stores(const Run& run, double loop);

}  // namespace tegula::plan::cost
