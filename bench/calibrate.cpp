// Fits the cost model's constants to bench/timings, and rewrites them in src/plan. An argument
// limits that to those whose names start with it.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <regex>
#include <span>
#include <vector>

#include <fmt/core.h>
#include <Eigen/Cholesky>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "plan/family.hpp"
#include "tools/shape_file.hpp"
#include "tools/timings.hpp"

namespace tegula::bench {
namespace {

using Constants = std::array<double, sizeof(plan::Calibration) / sizeof(double)>;
// The logarithm of each constant over its present value, which keeps it positive.
using Change = Eigen::VectorXd;

using tools::Sweep;

Constants changed(const Change& change) {
  auto constants = std::bit_cast<Constants>(plan::Calibration{});
  for (int i = 0; i < change.size(); ++i) constants.at(i) *= std::exp(change[i]);
  return constants;
}

plan::Calibration calibration_of(const Change& change) {
  return std::bit_cast<plan::Calibration>(changed(change));
}

// This and the next give logarithms.
Eigen::ArrayXd predicted(const Sweep& sweep, const plan::Calibration& calibration) {
  Eigen::ArrayXd times(sweep.configs.size());
  for (int i = 0; i < times.size(); ++i) times[i] = std::log(sweep.predicted(i, calibration));
  return times;
}

Eigen::ArrayXd measured(const Sweep& sweep) {
  return Eigen::ArrayXd::Map(sweep.seconds.data(), std::ssize(sweep.seconds)).log();
}

// The planner needs the order of a product's fastest configurations, so those weigh most, and an
// error that they all share weighs little.
Eigen::VectorXd residuals(std::span<const Sweep> sweeps, const Change& change, double loss_weight) {
  constexpr double emphasis = 6;
  constexpr double shared_error_forgiven = 0.4;
  constexpr double outlier = 0.05;
  constexpr double indifference = 0.015;  // the planner might pick any prediction this close

  // At the power limit the clock swings, and one round's time is off by up to 8%.
  constexpr double sustained_weight = 0.3;
  // Holds the constants that the sweeps say little about. They keep out the bad configurations,
  // which no sweep has.
  constexpr double inertia = 0.7;

  const plan::Calibration calibration = calibration_of(change);
  std::vector<double> all;
  for (const Sweep& sweep : sweeps) {
    const Eigen::ArrayXd times = predicted(sweep, calibration);
    const Eigen::ArrayXd loss = measured(sweep) - measured(sweep).minCoeff();
    const Eigen::ArrayXd weights = (-emphasis * loss).exp().max(0.1);
    Eigen::ArrayXd errors = times - measured(sweep);
    errors -= shared_error_forgiven * (errors * weights).sum() / weights.sum();
    errors *= weights / (1 + (errors / outlier).square()).sqrt().sqrt();
    if (!sweep.is_brief) errors *= sustained_weight;
    all.insert(all.end(), errors.begin(), errors.end());
    const Eigen::ArrayXd chances = ((times.minCoeff() - times) / indifference).exp();
    all.push_back((sweep.is_brief ? 1 : sustained_weight) * loss_weight * (chances * loss).sum() /
                  chances.sum());
  }
  for (const double one : change) all.push_back(inertia * one);
  return Eigen::VectorXd::Map(all.data(), std::ssize(all));
}

void list_bad_choices(std::span<const Sweep> sweeps, const plan::Calibration& calibration) {
  constexpr double notable_loss = 1.15;
  for (const Sweep& sweep : sweeps) {
    const Eigen::ArrayXd times = predicted(sweep, calibration);
    const auto choice = std::ranges::min_element(times) - times.begin();
    const auto best = std::ranges::min_element(sweep.seconds) - sweep.seconds.begin();
    if (sweep.seconds[choice] < notable_loss * sweep.seconds[best]) continue;
    fmt::print("{}\n", to_string(sweep.problem));
    for (const auto i : {choice, best}) {
      fmt::print("  {:.1f} us, predicted {:.1f}: {}\n", 1e6 * sweep.seconds[i],
                 1e6 * std::exp(times[i]), to_string(sweep.configs[i]));
    }
  }
}

void report(const char* name, std::span<const Sweep> sweeps, const plan::Calibration& calibration) {
  const auto [loss, worst_loss, error] = score(sweeps, calibration);
  fmt::print(
      "{}: the choice is {:.2f}% slower than the best, at worst {:.0f}%, and predicted within "
      "{:.1f}%.\n",
      name, 100 * (loss - 1), 100 * (worst_loss - 1), 100 * (error - 1));
}

// Levenberg-Marquardt, on the constants with these numbers.
Change fit(std::span<const Sweep> sweeps, std::span<const int> free) {
  constexpr int iterations = 9;
  constexpr double nudge = 0.01;
  constexpr int count = std::tuple_size_v<Constants>;
  Change change = Change::Zero(count);
  double damping = 1;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    // The loss of a wrong choice is a rough function, so it joins only once the times fit.
    const double loss_weight = iteration < iterations / 3 ? 0 : 5;
    const auto errors = [&](const Change& at) { return residuals(sweeps, at, loss_weight); };
    const Eigen::VectorXd now = errors(change);
    Eigen::MatrixXd slopes = Eigen::MatrixXd::Zero(now.size(), count);
    parallel_for(std::ssize(free), [&](int64_t i) {
      slopes.col(free[i]) = (errors(change + nudge * Change::Unit(count, free[i])) - now) / nudge;
    });
    for (damping = std::min(damping / 4, 10.0); damping < 1e6; damping *= 4) {
      Eigen::MatrixXd curvature = slopes.transpose().lazyProduct(slopes);
      curvature.diagonal().array() += damping;
      const Change next = change - curvature.ldlt().solve(slopes.transpose().lazyProduct(now));
      if (errors(next).squaredNorm() < now.squaredNorm()) {
        change = next;
        break;
      }
    }
  }
  return change;
}

// Returns the constants that are left for later headers.
std::span<const double> rewrite(const std::filesystem::path& header,
                                std::span<const double> constants) {
  const std::regex number("= [-+.e0-9]+;");
  std::string rest = read_file(header, tools::largest_shape_file);
  std::string text;
  for (std::smatch match; !constants.empty() && std::regex_search(rest, match, number);
       constants = constants.subspan(1)) {
    text += fmt::format("{}= {:.4g};", match.prefix().str(), constants.front());
    rest = match.suffix().str();
  }
  write_file_atomically(header, text + rest);
  return constants;
}

std::vector<int> numbers_of(std::span<const std::filesystem::path> headers,
                            const std::string& prefix) {
  const std::regex constant(R"((\w+) = [-+.e0-9]+;)");
  std::vector<int> numbers;
  int number = 0;
  for (const std::filesystem::path& header : headers) {
    const std::string text = read_file(header, tools::largest_shape_file);
    for (std::sregex_iterator match(text.begin(), text.end(), constant), end; match != end;
         ++match, ++number) {
      if (match->str(1).starts_with(prefix) && number < std::ssize(Constants{}))
        numbers.push_back(number);
    }
  }
  return numbers;
}

void calibrate(const std::filesystem::path& root, const std::string& prefix) {
  std::vector headers = {root / "src/plan/cost/constants.hpp"};
  for (const plan::Config& blank : plan::blank_configs())
    headers.push_back(root / "src/plan" / blank.family().name() / "constants.hpp");
  const std::filesystem::path timings = root / "bench/timings";
  std::vector<Sweep> sweeps = tools::read_sweeps(timings, "brief");
  std::ranges::move(tools::read_sweeps(timings, "sustained"), std::back_inserter(sweeps));
  const std::vector<Sweep> unseen = tools::read_sweeps(timings, "unseen");
  const Change change = fit(sweeps, numbers_of(headers, prefix));
  list_bad_choices(sweeps, calibration_of(change));
  report("fitted shapes, before", sweeps, {});
  report("fitted shapes, after ", sweeps, calibration_of(change));
  report("unseen shapes, before", unseen, {});
  report("unseen shapes, after ", unseen, calibration_of(change));

  const Constants constants = changed(change);
  std::span<const double> left = constants;
  for (const std::filesystem::path& header : headers) left = rewrite(header, left);
}

}  // namespace
}  // namespace tegula::bench

int main(int count, char** arguments) try {
  tegula::bench::calibrate(TEGULA_SOURCE_DIR, count > 1 ? arguments[1] : "");

} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
