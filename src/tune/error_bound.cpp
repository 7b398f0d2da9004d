#include "tune/error_bound.hpp"

#include <cmath>

#include <tegula/device/kernels/checking_params.hpp>

namespace tegula::tuning {

double unit_roundoff(DataType type) {
  switch (type) {
    case DataType::e5m2:
      return 0x1p-3;
    case DataType::e4m3:
      return 0x1p-4;
    case DataType::bf16:
      return 0x1p-8;
    case DataType::f16:
      return 0x1p-11;
    case DataType::f32:
      return 0x1p-24;
    case DataType::f64:
      return 0x1p-53;
    case DataType::i8:
    case DataType::i32:
      break;
  }
  return 0;
}

// Each addition errs by at most a unit in the last place of a partial sum. The textbook bound, K
// such errors on the sum of the terms' magnitudes, exceeds the result itself at a long K and would
// pass anything. This one uses what is known of the data.
ErrorBound error_bound(DataType input, DataType output, int64_t k, double extra_roundoff) {
  using detail::checking::largest_normal;
  if (detail::checking::is_integer(input))
    return {.absolute = 0, .relative = 2 * unit_roundoff(output)};

  // Partial sums are a random walk, which stays within a few deviations and its largest step.
  const double deviation = std::sqrt(static_cast<double>(k));
  const double largest_sum = largest_normal * (deviation + largest_normal);
  // Tensor cores truncate, at most once in eight terms, and those errors add up. Errors of rounding
  // to nearest have random signs, and grow with the square root.
  const double last_places = static_cast<double>(k) / 8 + 4 * deviation + 2;
  const double last_place = 2 * unit_roundoff(input == DataType::f64 ? input : DataType::f32);
  // FP8 tensor cores keep about 14 bits over a short run of terms.
  const double fp8_roundoff = size_of(input) == 1 ? 0x1p-10 : 0;

  const double sum_error = largest_sum * (last_places * last_place + fp8_roundoff + extra_roundoff);
  const double rounding = unit_roundoff(output);
  return {.absolute = sum_error * (1 + rounding), .relative = rounding};
}

}  // namespace tegula::tuning
