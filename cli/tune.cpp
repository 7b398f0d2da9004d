#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "inputs.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "output.hpp"
#include "plan/cost/estimate.hpp"
#include "tune/kernel_set.hpp"
#include "tune/timing.hpp"
#include "tune/tuner.hpp"

namespace tegula::cli {
namespace {

using tuning::Trial;

struct Entry {
  const Shape* row;
  plan::Config config;
  double predicted_seconds;
};

// One product, from one or more rows in a row, and what to try on it.
struct Job {
  const Shape* shape;
  plan::Problem problem;
  plan::Config untuned = {};
  std::vector<Entry> entries = {};
};

class Sweep {
 public:
  Sweep(Device device, const SuiteFlags& flags, const TuneOptions& options)
      : device_(device.backend().description()),
        options_(options),
        shapes_(supported_shapes(flags, device)),
        workbench_(device, options.back_to_back),
        csv_(flags, "predicted_us,measured_us,correct") {}

  int run() {
    plan_jobs();
    compile();
    say(fmt::format("{:<26} {:>10} {:>10} {:>7}  winner", "name", "untuned us", "tuned us", "gap"));
    for (const Job& job : jobs_) run_job(job);
    if (!gaps_.empty()) {
      say(fmt::format("Untuned is {:.1f}% slower than tuned on average, and {:.1f}% at worst.",
                      100 * (tuning::geometric_mean(gaps_) - 1),
                      100 * (std::ranges::max(gaps_) - 1)));
      if (options_.store) say("Stored in " + ops::writable_tuning_file(device_).string());
    }
    if (failures_ > 0) say("FAILED: " + counted(failures_, "candidate"));
    return failures_ > 0 ? exit_failed : exit_fine;
  }

 private:
  void plan_jobs() {
    std::vector<plan::Candidate> ranked;
    for (const Shape& row : shapes_) {
      if (jobs_.empty() || !is_same_product(*jobs_.back().shape, row)) {
        Job& job = jobs_.emplace_back(Job{&row, problem_of(row)});
        ranked = plan::rank(job.problem, device_);
        ranked.resize(std::min<size_t>(ranked.size(), options_.candidates));
        job.untuned = ranked.front().config;
      }
      Job& job = jobs_.back();
      if (row.config.empty()) {
        for (const auto& [config, seconds] : ranked) job.entries.push_back({&row, config, seconds});
        continue;
      }
      const plan::Config config = tools::parse_config("config", row.config);
      if (const std::string rule = why_not(config, job.problem, device_); !rule.empty()) {
        report_failure(row, {config, 0, "it cannot run this shape: " + rule});
      } else {
        job.entries.push_back({&row, config, estimate(config, job.problem, device_).seconds});
      }
    }
  }

  void compile() {
    tuning::KernelSet kernels;
    for (const Job& job : jobs_) {
      kernels.add(job.problem, job.untuned);
      for (const Entry& entry : job.entries) kernels.add(job.problem, entry.config);
      entry_count_ += job.entries.size();
    }
    kernels.preload(workbench_.device().backend(), show_compile_progress);
  }

  void report_failure(const Shape& row, const Trial& trial) {
    ++failures_;
    say(fmt::format("FAILED {} with \"{}\": {}", row.name, to_string(trial.config), trial.failure));
  }

  Trial attempt(const Shape& row, const plan::Config& config) {
    Trial trial = try_config(workbench_, config, options_);
    if (!trial.failure.empty() && !trial.is_refused) report_failure(row, trial);
    return trial;
  }

  void run_job(const Job& job) {
    workbench_.load(model_of(*job.shape));
    std::vector<Trial> trials;
    for (const Entry& entry : job.entries) {
      const Trial& trial = trials.emplace_back(attempt(*entry.row, entry.config));
      csv_.write(*entry.row, to_string(entry.config),
                 fmt::format("{},{},{}", microseconds(entry.predicted_seconds, 3),
                             microseconds(trial.seconds, 3), trial.failure.empty() ? "yes" : "no"));
      show_progress("timing candidates", ++entries_done_, entry_count_);
    }
    // Named configurations must beat the planner's choice too, before they are stored.
    const auto tried = std::ranges::find(trials, job.untuned, &Trial::config);
    const Trial untuned = tried != trials.end() ? *tried : attempt(*job.shape, job.untuned);
    if (!untuned.failure.empty()) return;

    const tuning::Winner winner = pick_winner(workbench_, trials, untuned, options_);
    gaps_.push_back(winner.untuned_seconds / winner.seconds);
    say(fmt::format("{:<26} {:>10} {:>10} {:>6.1f}%  {}", job.shape->name,
                    microseconds(winner.untuned_seconds), microseconds(winner.seconds),
                    100 * (gaps_.back() - 1), to_string(winner.config)));
    if (options_.store) ops::store_tuned(job.problem, device_, winner.config);
  }

  const plan::DeviceDescription& device_;
  TuneOptions options_;
  std::vector<Shape> shapes_;
  tuning::Workbench workbench_;
  CsvLog csv_;
  std::vector<Job> jobs_;
  size_t entry_count_ = 0;
  size_t entries_done_ = 0;
  std::vector<double> gaps_;  // untuned time over tuned time
  int failures_ = 0;
};

}  // namespace

int run_tune(const TuneFlags& flags) {
  const Device device = device_named(flags.suite.device);
  TuneOptions options = flags.options;
  options.store = !flags.dry_run;
  tuning::require_tunable(device, options);
  return Sweep(device, flags.suite, options).run();
}

}  // namespace tegula::cli
