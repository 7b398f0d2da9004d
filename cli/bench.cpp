#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "bench_report.hpp"
#include "inputs.hpp"
#include "ops/gemm/cpu.hpp"
#include "tools/baseline.hpp"
#include "tune/kernel_set.hpp"
#include "tune/timing.hpp"

namespace tegula::cli {
namespace {

using tuning::Contender;
using tuning::Workbench;

// Keeps its product loaded for the next row, which may differ only in its configuration.
class Station {
 public:
  Station(Device device, bool back_to_back) : workbench_(device, back_to_back) {}

  Workbench& with(const Shape& shape) {
    if (!loaded_ || !is_same_product(*loaded_, shape)) {
      loaded_.reset();
      workbench_.load(model_of(shape));
      loaded_ = shape;
    }
    return workbench_;
  }

 private:
  Workbench workbench_;
  std::optional<Shape> loaded_;
};

void measure(BenchRow& row, Station& own, Station& other, tools::Baseline* baseline,
             const BenchFlags& flags) {
  const tuning::Rounds rounds = {flags.rounds, flags.round_ms / 1e3};
  std::vector<tuning::Entrant> entrants;
  std::vector<Measurement*> results;
  const auto enter = [&](std::string_view name, Workbench& workbench, const Contender& contender,
                         Measurement& result, double extra_roundoff = 0) {
    const tuning::Verdict verdict = workbench.check(contender, extra_roundoff);
    if (!verdict.wrong.empty()) {
      row.failure += fmt::format("{}{}: {}", row.failure.empty() ? "" : "; ", name, verdict.wrong);
      return;
    }
    result.error = verdict.error;
    entrants.push_back({&workbench, contender});
    results.push_back(&result);
  };

  Workbench& ours = own.with(row.shape);
  const Contender tegula = tegula_for(row.shape, ours.device());
  enter("Tegula", ours, tegula, row.ours);
  if (flags.serial) {
    const auto serial = [&](GemmArgs args) {
      args.options.dependent_launch = false;
      tegula(args);
    };
    enter("Tegula without dependent launch", ours, serial, row.serial);
  }
  const auto& [shape, label, is_tegula] = row.peer;
  if (is_tegula) {
    enter(label, other.with(shape), gemm, row.theirs);
  } else if (baseline != nullptr) {
    Workbench& theirs = is_same_product(shape, row.shape) ? ours : other.with(shape);
    const auto best =
        tools::fastest_algorithm(theirs, baseline->algorithms(shape, theirs), rounds.seconds);
    if (best) enter(label, theirs, *best, row.theirs, tools::baseline_roundoff(shape));
  }
  const std::vector<double> seconds = race(entrants, rounds);
  for (size_t i = 0; i < seconds.size(); ++i) results[i]->seconds = seconds[i];
}

// Chooses each shape's configuration, and compiles them all.
std::vector<BenchRow> prepare_rows(const std::vector<Shape>& shapes, runtime::Backend& backend) {
  const plan::DeviceDescription& device = backend.description();
  tuning::KernelSet kernels;
  std::vector<BenchRow> rows;
  for (const Shape& shape : shapes) {
    BenchRow& row = rows.emplace_back(BenchRow{shape, peer_of(shape)});
    if (!backend.uses_host_memory()) row.floor = floor_seconds(shape, device);
    if (!ops::runs_kernels(device) && shape.config.empty()) continue;
    const plan::Config config = config_of(shape, device);
    row.config = to_string(config);
    kernels.add(problem_of(shape), config);
    if (row.peer.is_tegula) {
      kernels.add(problem_of(row.peer.shape), config_of(row.peer.shape, device));
    }
  }
  kernels.preload(backend, show_compile_progress);
  return rows;
}

}  // namespace

int run_bench(const BenchFlags& flags) {
  const Device device = device_named(flags.suite.device);
  std::vector<BenchRow> rows =
      prepare_rows(supported_shapes(flags.suite, device), device.backend());
  const std::unique_ptr<tools::Baseline> baseline = tools::find_baseline(device);
  BenchReport report(flags);

  say(fmt::format("{} ({}){}; median of {} rounds of {} ms, {}", device.name(),
                  device.backend().description().model, baseline ? ", " + baseline->name() : "",
                  flags.rounds, flags.round_ms, flags.back_to_back ? "back to back" : "spaced"));
  report.print_headings();
  Station own(device, flags.back_to_back);
  Station other(device, flags.back_to_back);
  for (size_t i = 0; i < rows.size(); ++i) {
    BenchRow& row = rows[i];
    show_progress("timing shapes", i + 1, rows.size());
    try {
      measure(row, own, other, baseline.get(), flags);
    } catch (const Error& error) {
      row.failure = error.what();
    }
    report.add(row);
    // Ends the run if the failure has taken the device with it.
    if (!row.failure.empty()) device.synchronize();
  }
  report_families(rows);

  const auto failures = std::ranges::count_if(rows, [](auto& row) { return !row.failure.empty(); });
  if (failures > 0) say(fmt::format("FAILED: {} of {} shapes", failures, rows.size()));
  return failures > 0 ? exit_failed : exit_fine;
}

}  // namespace tegula::cli
