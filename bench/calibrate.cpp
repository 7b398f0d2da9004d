// Fits the cost model's constants to the output of `tegula tune --csv`, and rewrites
// src/plan/cost/calibration.hpp.
//
//   bench_calibrate h100 brief.csv sustained.csv [h200 ...]
//
// Rounds of a millisecond or two stay below the power limit, and show all the other limits. Rounds
// of 60 ms or more show that one.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <regex>
#include <span>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>
#include <Eigen/Cholesky>

#include "base/files.hpp"
#include "ops/gemm/prepared.hpp"
#include "plan/cost/estimate.hpp"
#include "tools/csv.hpp"
#include "tools/shape_file.hpp"
#include "tune/parallel.hpp"

namespace tegula::bench {
namespace {

using Constants = std::array<double, sizeof(plan::Calibration) / sizeof(double)>;
// The logarithm of each constant over its present value, which keeps it positive.
using Change = Eigen::VectorXd;

// One product on one card, and the logarithms of its configurations' times.
struct Sweep {
  plan::DeviceDescription device;
  plan::Problem problem;
  bool is_brief;
  std::vector<plan::Config> configs = {};
  std::vector<double> measured = {};
};

void read_sweeps(const char* card, const char* path, bool is_brief, std::vector<Sweep>& sweeps) {
  const std::string text = read_file(path, tools::largest_shape_file);
  std::string_view rest = text;
  const std::vector<std::string> headings = tools::take_record(rest, ',');
  const size_t column = std::ranges::find(headings, "measured_us") - headings.begin();
  const size_t first = sweeps.size();
  for (const tools::Shape& shape : tools::parse_shapes(text, path).shapes) {
    const plan::Problem problem = ops::problem_of(model_of(shape));
    const std::string microseconds = tools::take_record(rest, ',').at(column);
    const bool is_new = sweeps.size() == first || sweeps.back().problem != problem;
    if (is_new) sweeps.push_back({plan::describe_architecture(card), problem, is_brief});
    // A product's first round finds the card rested, and is too fast to count as sustained.
    if ((is_new && !is_brief) || microseconds.empty()) continue;
    sweeps.back().configs.push_back(tools::parse_config("config", shape.config));
    sweeps.back().measured.push_back(std::log(std::stod(microseconds) / 1e6));
  }
}

Constants changed(const Change& change) {
  auto constants = std::bit_cast<Constants>(plan::Calibration{});
  for (int i = 0; i < change.size(); ++i) constants.at(i) *= std::exp(change[i]);
  return constants;
}

Eigen::ArrayXd predicted(const Sweep& sweep, const Change& change) {
  const auto calibration = std::bit_cast<plan::Calibration>(changed(change));
  Eigen::ArrayXd times(sweep.configs.size());
  std::ranges::transform(sweep.configs, times.begin(), [&](const plan::Config& config) {
    const plan::Estimate time = estimate(config, sweep.problem, sweep.device, calibration);
    return std::log(sweep.is_brief ? time.unthrottled : time.seconds);
  });
  return times;
}

Eigen::ArrayXd measured(const Sweep& sweep) {
  return Eigen::ArrayXd::Map(sweep.measured.data(), std::ssize(sweep.measured));
}

// The planner needs the order of a product's fastest configurations, so those weigh most, and an
// error that they all share weighs little.
Eigen::VectorXd residuals(std::span<const Sweep> sweeps, const Change& change, double loss_weight) {
  constexpr double emphasis = 6;
  constexpr double shared_error_forgiven = 0.4;
  constexpr double outlier = 0.05;
  constexpr double indifference = 0.015;  // the planner might pick any prediction this close

  constexpr double sustained_weight = 2;  // they are few, and most work runs that way
  constexpr double inertia = 0.2;         // holds the constants that the sweeps say nothing about

  std::vector<double> all;
  for (const Sweep& sweep : sweeps) {
    const Eigen::ArrayXd times = predicted(sweep, change);
    const Eigen::ArrayXd loss = measured(sweep) - measured(sweep).minCoeff();
    const Eigen::ArrayXd weights = (-emphasis * loss).exp().max(0.1);
    Eigen::ArrayXd errors = times - measured(sweep);
    errors -= shared_error_forgiven * (errors * weights).sum() / weights.sum();
    errors *= weights / (1 + (errors / outlier).square()).sqrt().sqrt();
    if (!sweep.is_brief) errors *= sustained_weight;
    all.insert(all.end(), errors.begin(), errors.end());
    const Eigen::ArrayXd chances = ((times.minCoeff() - times) / indifference).exp();
    // At the power limit, much of a loss is one round's noise.
    all.push_back((sweep.is_brief ? 1 : 0.6) * loss_weight * (chances * loss).sum() /
                  chances.sum());
  }
  for (const double one : change) all.push_back(inertia * one);
  return Eigen::VectorXd::Map(all.data(), std::ssize(all));
}

void report(std::span<const Sweep> sweeps, const Change& change) {
  constexpr double notable_loss = 0.08;
  double losses = 0;
  double errors = 0;
  for (const Sweep& sweep : sweeps) {
    const Eigen::ArrayXd times = predicted(sweep, change);
    const auto choice = std::ranges::min_element(times) - times.begin();
    const auto best = std::ranges::min_element(sweep.measured) - sweep.measured.begin();
    const double loss = sweep.measured[choice] - sweep.measured[best];
    losses += loss;
    errors += std::abs(times[choice] - sweep.measured[choice]);
    if (loss < notable_loss) continue;
    fmt::print("{}\n", to_string(sweep.problem));
    for (const auto i : {choice, best}) {
      fmt::print("  {:.1f} us, predicted {:.1f}: {}\n", 1e6 * std::exp(sweep.measured[i]),
                 1e6 * std::exp(times[i]), to_string(sweep.configs[i]));
    }
  }
  const auto percent = [&](double sum) {
    return 100 * std::expm1(sum / static_cast<double>(sweeps.size()));
  };
  fmt::print("The model's choice is {:.2f}% slower than the best, and predicted within {:.1f}%.\n",
             percent(losses), percent(errors));
}

// Levenberg-Marquardt.
Change fit(std::span<const Sweep> sweeps) {
  constexpr int iterations = 18;
  constexpr double nudge = 0.01;
  constexpr int count = std::tuple_size_v<Constants>;
  Change change = Change::Zero(count);
  double damping = 1;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    // The loss of a wrong choice is a rough function, so it joins only once the times fit.
    const double loss_weight = iteration < iterations / 3 ? 0 : 5;
    const auto errors = [&](const Change& at) { return residuals(sweeps, at, loss_weight); };
    const Eigen::VectorXd now = errors(change);
    Eigen::MatrixXd slopes(now.size(), count);
    tuning::parallel_for(count, [&](int64_t i) {
      slopes.col(i) = (errors(change + nudge * Change::Unit(count, i)) - now) / nudge;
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

void rewrite(const std::filesystem::path& header, const Constants& constants) {
  const std::regex number("= [-+.e0-9]+;");
  std::string rest = read_file(header, tools::largest_shape_file);
  std::string text;
  for (const double constant : constants) {
    std::smatch match;
    if (!std::regex_search(rest, match, number))
      throw std::runtime_error(header.string() + " lacks a line with `= number;` for a constant.");
    text += fmt::format("{}= {:.4g};", match.prefix().str(), constant);
    rest = match.suffix().str();
  }
  write_file_atomically(header, text + rest);
}

void calibrate(std::span<char*> arguments) {
  std::vector<Sweep> sweeps;
  for (size_t i = 0; i < arguments.size(); i += 3) {
    read_sweeps(arguments[i], arguments[i + 1], true, sweeps);
    read_sweeps(arguments[i], arguments[i + 2], false, sweeps);
  }
  std::erase_if(sweeps, [](const Sweep& sweep) { return sweep.configs.empty(); });
  const Change change = fit(sweeps);
  report(sweeps, change);
  rewrite(TEGULA_SOURCE_DIR "/src/plan/cost/calibration.hpp", changed(change));
}

}  // namespace
}  // namespace tegula::bench

int main(int count, char** arguments) try {
  if (count < 4 || count % 3 != 1) {
    std::fputs("usage: bench_calibrate CARD BRIEF.csv SUSTAINED.csv [CARD ...]\n", stderr);
    return 2;
  }
  tegula::bench::calibrate({arguments + 1, arguments + count});

} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
