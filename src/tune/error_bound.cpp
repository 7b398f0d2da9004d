#include "tune/error_bound.hpp"

#include <cfloat>
#include <cmath>

#include "ops/gemm/checks.hpp"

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
    case DataType::u8:
      break;
  }
  return 0;
}

detail::checking::Rounding rounding_to(DataType type) {
  const double relative = unit_roundoff(type);
  if (type == DataType::e4m3) return {relative, 0x1p-10, 448};
  if (type == DataType::e5m2) return {relative, 0x1p-17, 57344};
  if (type == DataType::f16) return {relative, 0x1p-25, 65504};
  return {relative, FLT_MIN, DBL_MAX};
}

double step_roundoff(DataType output) {
  if (output == DataType::i32) return 0;
  return 4 * unit_roundoff(output == DataType::f64 ? output : DataType::f32);
}

double largest_step(DataType output) {
  // Just below the largest float, bf16 rounds to infinity.
  return output == DataType::f64 ? DBL_MAX : FLT_MAX / 2;
}

// Each addition errs by at most a unit in the last place of a partial sum. The textbook bound, K
// such errors on the sum of the terms' magnitudes, exceeds the result itself at a long K and would
// pass anything. This one uses what is known of the data.
double sum_error(const GemmArgs& args, double extra_roundoff) {
  using detail::checking::integer_deviation;
  using detail::checking::largest_normal;
  const DataType input = args.a.type;
  // Integers add up exactly, until scales make the sums floating-point.
  if (input == DataType::i8 && !ops::is_scaled(args)) return 0;

  // Partial sums are a random walk, which stays within a few deviations and its largest step.
  const auto k = static_cast<double>(args.a.columns);
  const double deviation = std::sqrt(k);
  const double largest_sum = largest_normal * (deviation + largest_normal) *
                             (input == DataType::i8 ? integer_deviation * integer_deviation : 1);
  // Tensor cores truncate, at most once in eight terms, and those errors add up. Errors of rounding
  // to nearest have random signs, and grow with the square root.
  const double last_places = k / 8 + 4 * deviation + 2;
  const double last_place = 2 * unit_roundoff(input == DataType::f64 ? input : DataType::f32);

  double roundoff = last_places * last_place + extra_roundoff;
  if (input == DataType::f32 && args.options.precision == Precision::tf32) roundoff += 0x1p-10;
  // FP8 tensor cores keep about 14 bits, over a short run of terms or over them all.
  if (detail::is_fp8(input)) {
    roundoff += 0x1p-10 + (args.options.fast_accumulation ? k / 32 * 0x1p-13 : 0);
  }
  return largest_sum * roundoff;
}

}  // namespace tegula::tuning
