#include "tune/tuner.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/prepared.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "tune/timing.hpp"

namespace tegula::tuning {

void require_tunable(Device device, const TuneOptions& options) {
  constexpr double longest_round_ms = 10'000;
  const bool is_round_valid = options.round_ms > 0 && options.round_ms <= longest_round_ms;
  if (options.candidates < 1 || options.rounds < 0 || !is_round_valid) {
    fail(ErrorCode::invalid_argument,
         "tune: candidates is {}, rounds {} and round_ms {}.\n  Pass at least 1 candidate, 0 or "
         "more rounds, and a length above 0 and up to {}.",
         options.candidates, options.rounds, options.round_ms, longest_round_ms);
  }
  if (!ops::runs_kernels(device.backend().description())) {
    fail(ErrorCode::unsupported, "tune: {} has nothing to tune.\n  Tune on a GPU.", device.name());
  }
  if (options.store) ops::writable_tuning_file(device.backend().description());
}

Contender contender_for(Device device, const plan::Problem& problem, const plan::Config& config) {
  const auto prepared = std::make_shared<ops::PreparedGemm>(device.backend(), problem, config);
  return [prepared](const GemmArgs& args) { prepared->run(args); };
}

Trial try_config(Workbench& workbench, const plan::Config& config, const TuneOptions& options) {
  const Device device = workbench.device();
  try {
    const Contender contender = contender_for(device, ops::problem_of(workbench.args()), config);
    const Verdict verdict = workbench.check(contender);
    if (!verdict.wrong.empty()) return {config, 0, verdict.wrong};
    return {config, time_briefly(workbench, contender, options.round_ms / 1e3)};
  } catch (const runtime::Refusal& refusal) {
    return {config, 0, refusal.what(), true};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device_fault && !device.backend().uses_host_memory()) {
      fail(error.code(), "{}: {}", to_string(config), error.what());
    }
    return {config, 0, error.what()};
  }
}

Winner pick_winner(Workbench& workbench, std::span<const Trial> trials, const Trial& untuned,
                   const TuneOptions& options) {
  constexpr size_t challengers = 3;
  constexpr double race_round_factor = 3;

  const plan::Problem problem = ops::problem_of(workbench.args());
  std::vector<const Trial*> finalists;
  for (const Trial& trial : trials) {
    if (trial.failure.empty() && trial.config != untuned.config) finalists.push_back(&trial);
  }
  std::ranges::sort(finalists, {}, &Trial::seconds);
  finalists.resize(std::min(finalists.size(), challengers));
  finalists.insert(finalists.begin(), &untuned);

  // A narrower search than the last one must not replace a better result.
  const plan::DeviceDescription& device = workbench.device().backend().description();
  const auto stored = find_tuned(*ops::tuned_table(device), problem, device);
  Trial holder;
  if (options.store && stored && std::ranges::count(finalists, *stored, &Trial::config) == 0) {
    holder = try_config(workbench, *stored, options);
    if (holder.failure.empty()) finalists.push_back(&holder);
  }

  std::vector<double> seconds(finalists.size());
  std::ranges::transform(finalists, seconds.begin(), &Trial::seconds);
  if (options.rounds > 0) {
    std::vector<Contender> contenders(finalists.size());
    std::ranges::transform(finalists, contenders.begin(), [&](const Trial* trial) {
      return contender_for(workbench.device(), problem, trial->config);
    });
    seconds =
        race(workbench, contenders, {options.rounds, race_round_factor * options.round_ms / 1e3});
  }
  const size_t best = fastest(seconds, 1)[0];
  return Winner{finalists[best]->config, seconds[best], seconds[0]};
}

}  // namespace tegula::tuning
