// How far a right product of the test data may lie from the exact one.
#pragma once

#include <tegula/device/kernels/check/params.hpp>
#include <tegula/gemm.hpp>

namespace tegula::tuning {

// The largest relative error of rounding to the nearest value of the type.
double unit_roundoff(DataType type);

detail::checking::Rounding rounding_to(DataType type);

// The relative error of one step of the arithmetic that follows the sums.
double step_roundoff(DataType output);

// A step whose value is larger may overflow.
double largest_step(DataType output);

// The absolute error of a sum. `extra_roundoff` is for a contender that gives up more precision
// than the options say: the relative error that it adds to its partial sums.
double sum_error(const GemmArgs& args, double extra_roundoff);

}  // namespace tegula::tuning
