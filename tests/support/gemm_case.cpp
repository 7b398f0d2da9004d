#include "support/gemm_case.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "ops/prepared_gemm.hpp"
#include "support/parallel.hpp"
#include "tune/error_bound.hpp"

namespace tegula::test {
namespace {

// The bound that docs/types.md states.
double error_bound(double exact, double magnitude, const GemmCase& x) {
  const DataType output = x.output;
  double share = (x.k + 4) * (x.input == DataType::f64 ? 0x1p-52 : 0x1p-23);
  if (x.precision == Precision::tf32) share += 0x1p-9;
  if (detail::is_fp8(x.input)) share += (x.fast_accumulation ? x.k : std::min(x.k, 128)) * 0x1p-12;
  const double in_sums = share * magnitude;
  const double unit = tuning::unit_roundoff(output);
  const double underflow = output == DataType::f16 ? 0x1p-25 : 0;
  return in_sums + unit * (std::abs(exact) + in_sums) + underflow;
}

std::string run(Device device, const GemmCase& product) {
  try {
    GemmData data(device, product);
    const GemmArgs args = data.args();
    if (product.config.empty()) {
      gemm(args);
    } else {
      const plan::Config config = plan::parse_config(product.config).value();
      ops::PreparedGemm(device.backend(), ops::problem_of(args), config).run(args);
    }
    const std::string verdict = data.verdict();
    return verdict.empty() || !product.config.empty() ? verdict : verdict + "\n" + describe(args);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

std::string to_string(const GemmCase& x) {
  return fmt::format(
      "{}x{}x{} batch {} {} -> {} a={} b={} d={} c={}{} alpha={} beta={} max_sms={} {} \"{}\"", x.m,
      x.n, x.k, x.batch, tegula::to_string(x.input), tegula::to_string(x.output), to_string(x.a),
      to_string(x.b), to_string(x.d), to_string(x.c), x.in_place ? " in place" : "", x.alpha,
      x.beta, x.max_sms, x.integers ? "integers" : "normal", x.config);
}

GemmData::GemmData(Device device, const GemmCase& x)
    : device_(device),
      case_(x),
      a_(device, x.input, x.batch, x.m, x.k, x.a),
      b_(device, x.input, x.batch, x.k, x.n, x.b),
      d_(device, x.output, x.batch, x.m, x.n, x.d),
      c_(device, x.output, x.batch, x.m, x.n, x.c) {
  std::mt19937 random(x.m * 31 + x.n * 7 + x.k);
  std::normal_distribution normal;
  const auto next = [&] {
    return x.integers ? static_cast<double>(random() % 7) - 3 : normal(random);
  };
  if (x.alpha != 0) {
    a_.fill(next);
    b_.fill(next);
  }
  if (x.beta == 0) return;
  GuardedMatrix& c = x.in_place ? d_ : c_;
  c.fill(next);
  for (int batch = 0; batch < x.batch; ++batch) c_values_.push_back(c.values(batch));
}

GemmArgs GemmData::args() const {
  return {.a = a_.view(),
          .b = b_.view(),
          .d = d_.view(),
          .c = (case_.in_place ? d_ : c_).view(),
          .alpha = case_.alpha,
          .beta = case_.beta,
          .options = {.device = device_,
                      .max_sms = case_.max_sms,
                      .precision = case_.precision,
                      .fast_accumulation = case_.fast_accumulation}};
}

std::string GemmData::verdict() {
  d_.download();
  for (int batch = 0; batch < case_.batch; ++batch) {
    if (std::string wrong = verdict_on(batch); !wrong.empty()) return wrong;
  }
  return d_.guards_are_intact() ? "" : "memory outside D was written";
}

std::string GemmData::verdict_on(int batch) const {
  const GemmCase& x = case_;
  const std::vector<double> a = a_.values(batch);
  const std::vector<double> b = b_.values(batch);
  const std::vector<double> d = d_.values(batch);
  const size_t n = x.n;
  const size_t depth = x.alpha != 0 ? x.k : 0;
  for (size_t row = 0; row < static_cast<size_t>(x.m); ++row) {
    std::vector<double> sums(n);
    std::vector<double> magnitudes(n);
    for (size_t k = 0; k < depth; ++k) {
      const double factor = x.alpha * a[row * depth + k];
      for (size_t column = 0; column < n; ++column) {
        sums[column] += factor * b[k * n + column];
        magnitudes[column] += std::abs(factor * b[k * n + column]);
      }
    }
    for (size_t column = 0; column < n; ++column) {
      const double added = x.beta != 0 ? x.beta * c_values_[batch][row * n + column] : 0;
      const double exact = sums[column] + added;
      const double found = d[row * n + column];
      const bool right = x.integers
                             ? found == rounded(exact, x.output)
                             : std::abs(found - exact) <=
                                   error_bound(exact, magnitudes[column] + std::abs(added), x);
      if (!right) {
        return fmt::format("D[{}][{}][{}] is {}, not {}", batch, row, column, found, exact);
      }
    }
  }
  return "";
}

void expect_right(Device device, const std::vector<GemmCase>& cases) {
  constexpr int enough_failures = 12;
  std::atomic<int> failures = 0;
  in_parallel(cases.size(), [&](size_t i) {
    if (failures >= enough_failures) return;
    const std::string wrong = run(device, cases[i]);
    if (wrong.empty()) return;
    ++failures;
    ADD_FAILURE() << to_string(cases[i]) << "\n" << wrong;
  });
}

}  // namespace tegula::test
