#pragma once

#include <cstdint>

#include <tegula/types.hpp>

namespace tegula::tuning {

// The largest relative error of rounding to the nearest value of the type.
double unit_roundoff(DataType type);

struct ErrorBound {
  double absolute = 0;
  double relative = 0;
};

// How far a right product of the test data may lie from the exact one. `extra_roundoff` is for a
// product that gives up precision on purpose: the relative error that it adds to its partial sums.
ErrorBound error_bound(DataType input, DataType output, int64_t k, double extra_roundoff);

}  // namespace tegula::tuning
