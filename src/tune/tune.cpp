#include <tegula/tune.hpp>

#include <algorithm>
#include <map>

#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/prepared.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "runtime/verification.hpp"
#include "tune/kernel_set.hpp"
#include "tune/tuner.hpp"

namespace tegula {

TuneResult tune(const GemmArgs& args, const TuneOptions& options) {
  ops::check_description(args);
  const Device device(ops::device_of(args));
  tuning::require_tunable(device, options);
  if (ops::writes_nothing(args)) {
    fail(ErrorCode::invalid_argument, "tune: D is empty, so there is nothing to measure.");
  }
  tuning::Workbench workbench(device, options.back_to_back);
  workbench.load(args);
  const plan::Problem problem = ops::problem_of(workbench.args());
  const plan::DeviceDescription& description = device.backend().description();
  std::vector<plan::Candidate> candidates = plan::rank(problem, description);
  candidates.resize(std::min<size_t>(candidates.size(), options.candidates));

  tuning::KernelSet kernels;
  for (const plan::Candidate& candidate : candidates) kernels.add(problem, candidate.config);
  kernels.preload(device.backend(), options.progress);

  std::vector<tuning::Trial> trials;
  for (const plan::Candidate& candidate : candidates) {
    const auto& trial = trials.emplace_back(try_config(workbench, candidate.config, options));
    if (!trial.failure.empty() && !trial.is_refused) {
      fail(ErrorCode::device_fault, "tune: \"{}\" failed on {}: {}", to_string(trial.config),
           to_string(problem), trial.failure);
    }
    if (options.progress) options.progress(trials.size(), candidates.size());
  }
  const auto untuned = std::ranges::find(trials, false, &tuning::Trial::is_refused);
  if (untuned == trials.end())
    fail(ErrorCode::unsupported, "tune: no candidate can run: {}", trials.front().failure);
  const tuning::Winner winner = pick_winner(workbench, trials, *untuned, options);
  // A last chance to stop before anything is stored.
  if (options.progress) options.progress(1, 1);
  if (options.store) ops::store_tuned(problem, description, winner.config);
  return {to_string(winner.config), winner.seconds, winner.untuned_seconds};
}

size_t warm(std::span<const GemmArgs> products, const WarmOptions& options) {
  const std::filesystem::path folder = tuning::folder_or_default(options.folder);

  struct Job {
    plan::Problem problem;
    plan::DeviceDescription device;
    const runtime::Compiler* compiler;
    plan::Config config = {};
  };

  std::vector<Job> jobs;
  std::map<std::string, plan::TunedTable> tuned_by_model;
  for (const GemmArgs& args : products) {
    const plan::Problem problem = ops::problem_of(args);
    const bool is_here = options.arch.empty();
    const plan::DeviceDescription device =
        is_here ? ops::device_of(args).description()
                : runtime::with_verification(plan::describe_architecture(options.arch), folder);
    if (ops::writes_nothing(args) || !ops::runs_kernels(device)) continue;
    jobs.push_back(
        {problem, device,
         is_here ? &ops::device_of(args).compiler() : &backends::compiler_for(device.arch)});
    const auto [tuned, is_new] = tuned_by_model.try_emplace(device.model);
    if (is_new) tuned->second = ops::read_tuned(folder, device);
  }
  parallel_for(
      std::ssize(jobs),
      [&](int64_t index) {
        Job& job = jobs[index];
        job.config =
            ops::choose_config(tuned_by_model.at(job.device.model), job.problem, job.device);
      },
      options.progress);

  std::map<const runtime::Compiler*, tuning::KernelSet> sets;
  for (const Job& job : jobs) sets[job.compiler].add(job.problem, job.config);
  size_t needed = 0;
  for (const auto& [compiler, kernels] : sets) {
    kernels.compile_into(runtime::DiskCache(folder), *compiler, options.progress);
    needed += kernels.members().size();
  }
  return needed;
}

}  // namespace tegula
