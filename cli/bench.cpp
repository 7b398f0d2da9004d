#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "baseline.hpp"
#include "inputs.hpp"
#include "output.hpp"
#include "tune/error_bound.hpp"
#include "tune/kernel_set.hpp"
#include "tune/timing.hpp"
#include "tune/tuner.hpp"

namespace tegula::cli {
namespace {

using tuning::Contender;
using tuning::Workbench;

// A time is 0 if it was not measured.
struct Row {
  Shape shape;
  std::string config = {};
  double floor = 0;
  double tegula = 0;
  double baseline = 0;
  double serial = 0;  // Tegula with dependent launch off
  std::string failure = {};

  double ratio_to(double seconds) const { return seconds > 0 ? baseline / seconds : 0; }
};

void measure(Row& row, Workbench& workbench, Baseline* baseline, const BenchFlags& flags) {
  const tuning::Rounds rounds = {flags.rounds, flags.round_ms / 1e3};
  std::vector<Contender> contenders;
  std::vector<double*> results;
  const auto enter = [&](std::string_view name, const Contender& contender, double& result,
                         double extra_roundoff) {
    if (const std::string wrong = workbench.check(contender, extra_roundoff); !wrong.empty()) {
      row.failure += fmt::format("{}{}: {}", row.failure.empty() ? "" : "; ", name, wrong);
      return;
    }
    contenders.push_back(contender);
    results.push_back(&result);
  };

  const double roundoff = input_roundoff(row.shape);
  const Contender tegula = tegula_for(row.shape, workbench.device());
  enter("Tegula", tegula, row.tegula, roundoff);
  if (flags.serial) {
    const auto serial = [&](GemmArgs args) {
      args.options.dependent_launch = false;
      tegula(args);
    };
    enter("Tegula without dependent launch", serial, row.serial, roundoff);
  }
  if (baseline != nullptr) {
    // Some of its algorithms add partial sums in the output's type. They may race all the same.
    const double partial_sums = 4 * tuning::unit_roundoff(row.shape.output);
    if (const auto best =
            fastest_algorithm(workbench, baseline->algorithms(row.shape), rounds.seconds)) {
      enter("cuBLASLt", *best, row.baseline, roundoff + partial_sums);
    }
  }
  const std::vector<double> seconds = race(workbench, contenders, rounds);
  for (size_t i = 0; i < seconds.size(); ++i) *results[i] = seconds[i];
}

// Chooses each shape's configuration, and compiles them all.
std::vector<Row> prepare_rows(const std::vector<Shape>& shapes, runtime::Backend& backend) {
  const plan::DeviceDescription& device = backend.description();
  tuning::KernelSet kernels;
  std::vector<Row> rows;
  for (const Shape& shape : shapes) {
    Row& row = rows.emplace_back(Row{shape});
    if (!backend.uses_host_memory()) row.floor = floor_seconds(shape, device);
    if (!tuning::has_configs(device) && shape.config.empty()) continue;
    const plan::Config config = config_of(shape, device);
    row.config = to_string(config);
    kernels.add(problem_of(shape), config);
  }
  kernels.preload(backend, show_compile_progress);
  return rows;
}

void report(const Row& row, bool with_serial, CsvLog& csv) {
  const std::string ratio = figure(row.ratio_to(row.tegula), 3);
  const std::string serial_ratio = figure(row.ratio_to(row.serial), 3);
  say(fmt::format(
      "{:<10} {:<26} {:>10} {:>11} {:>6} {:>9}{}  {}", row.shape.family, row.shape.name,
      microseconds(row.tegula), microseconds(row.baseline), ratio, microseconds(row.floor, 1),
      with_serial ? fmt::format(" {:>10} {:>6}", microseconds(row.serial), serial_ratio) : "",
      row.config));
  if (!row.failure.empty()) say(fmt::format("FAILED {}: {}", row.shape.name, row.failure));
  csv.write(
      row.shape, row.config,
      fmt::format("{},{},{},{},{},{},{}", microseconds(row.floor, 3), microseconds(row.tegula, 3),
                  microseconds(row.baseline, 3), ratio, microseconds(row.serial, 3), serial_ratio,
                  row.failure.empty() ? "yes" : "no"));
}

// The geometric mean and the lowest of the family's ratios to `time`, or "" if it has none.
std::string summary(const std::vector<Row>& rows, const std::string& family, double Row::*time) {
  std::vector<double> ratios;
  std::pair<double, std::string> lowest = {INFINITY, ""};
  for (const Row& row : rows) {
    const double ratio = row.ratio_to(row.*time);
    if (row.shape.family != family || ratio == 0) continue;
    ratios.push_back(ratio);
    lowest = std::min(lowest, {ratio, row.shape.name});
  }
  if (ratios.empty()) return "";
  return fmt::format("mean {:.3f} over {} shapes, lowest {:.3f} ({})",
                     tuning::geometric_mean(ratios), ratios.size(), lowest.first, lowest.second);
}

void report_families(const std::vector<Row>& rows) {
  std::vector<std::string> families;
  for (const Row& row : rows) {
    if (std::ranges::count(families, row.shape.family) == 0) families.push_back(row.shape.family);
  }
  say("\nGeometric means of cuBLASLt's time over Tegula's:");
  for (const std::string& family : families) {
    say(fmt::format("{:<10} {}", family, summary(rows, family, &Row::tegula)));
    const std::string serial = summary(rows, family, &Row::serial);
    if (!serial.empty()) say(fmt::format("{:>10} {}", "serial:", serial));
  }
}

}  // namespace

int run_bench(const BenchFlags& flags) {
  const Device device = device_named(flags.suite.device);
  std::vector<Row> rows = prepare_rows(supported_shapes(flags.suite, device), device.backend());
  const std::unique_ptr<Baseline> baseline = find_baseline(device);
  CsvLog csv(flags.suite, "floor_us,tegula_us,cublaslt_us,ratio,serial_us,serial_ratio,correct");

  say(fmt::format("{} ({}){}; median of {} rounds of {} ms", device.name(),
                  device.backend().description().model, baseline ? ", " + baseline->name() : "",
                  flags.rounds, flags.round_ms));
  say(fmt::format("{:<10} {:<26} {:>10} {:>11} {:>6} {:>9}{}  configuration", "family", "name",
                  "Tegula us", "cuBLASLt us", "ratio", "floor us",
                  flags.serial ? "  serial us  ratio" : ""));
  Workbench workbench(device);
  for (size_t i = 0; i < rows.size(); ++i) {
    Row& row = rows[i];
    show_progress("timing shapes", i + 1, rows.size());
    try {
      // A row that failed may have left nothing loaded.
      const bool is_loaded =
          i > 0 && is_same_product(rows[i - 1].shape, row.shape) && rows[i - 1].failure.empty();
      if (!is_loaded) workbench.load(model_of(row.shape));
      measure(row, workbench, baseline.get(), flags);
    } catch (const Error& error) {
      row.failure = error.what();
    }
    report(row, flags.serial, csv);
    // Ends the run if the failure has taken the device with it.
    if (!row.failure.empty()) device.synchronize();
  }
  if (baseline) report_families(rows);

  const auto failures = std::ranges::count_if(rows, [](auto& row) { return !row.failure.empty(); });
  if (failures > 0) say(fmt::format("FAILED: {} of {} shapes", failures, rows.size()));
  return failures > 0 ? exit_failed : exit_fine;
}

}  // namespace tegula::cli
