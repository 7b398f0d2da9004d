#include "support/schedules.hpp"

#include <algorithm>
#include <random>
#include <set>
#include <stdexcept>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "ops/gemm/prepared.hpp"

namespace tegula::test {

std::vector<plan::Config> schedules_of(plan::Config config, const plan::Problem& problem,
                                       const plan::DeviceDescription& device) {
  std::vector<plan::Config> configs;
  const auto add = [&](const ClusterShape& cluster, int stream) {
    config.cluster = cluster;
    config.stream = stream;
    if (plan::why_not(config, problem, device).empty()) configs.push_back(config);
  };
  for (const ClusterShape& cluster :
       {ClusterShape{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 1}, {1, 1, 3}, {1, 2, 2}}) {
    add(cluster, 1);
  }
  add({1, 1, 1}, 3);
  add({2, 1, 1}, 2);
  return configs;
}

std::vector<GemmCase> with_each_schedule(Device device, const GemmCase& x) {
  if (device.name() == "cpu") return {x};
  const plan::DeviceDescription& description = device.backend().description();
  std::vector<GemmCase> cases;
  std::set<std::string> seen;
  // With few SMs the planner prefers large tiles, and a block has several.
  for (const int planned_sms : {2, 0}) {
    GemmCase forced = x;
    forced.max_sms = planned_sms;
    const plan::Problem planned = ops::problem_of(args_of(forced));
    for (const auto& [kernel, seconds] : plan::rank(planned, description)) {
      const auto* hopper = std::get_if<plan::hopper::Options>(&kernel.options);
      const std::string style =
          fmt::format("{} {} {} {} {}", kernel.options.index(),
                      hopper != nullptr && hopper->swapped, hopper != nullptr && hopper->ping_pong,
                      hopper != nullptr && hopper->transposing, kernel.repack);
      if (!seen.insert(runs_everything(device) ? ops::gemm_source(planned, kernel).text : style)
               .second) {
        continue;
      }
      std::set<std::string> schedules;
      for (const int sms : {5, 0}) {
        forced.max_sms = sms;
        for (const plan::Config& config :
             schedules_of(kernel, ops::problem_of(args_of(forced)), description)) {
          forced.config = to_string(config);
          if (schedules.insert(forced.config).second || runs_everything(device))
            cases.push_back(forced);
        }
      }
    }
  }
  return cases;
}

std::vector<GemmCase> spread_over_family(std::string_view family, const GemmCase& x, Device device,
                                         size_t count) {
  std::vector<plan::Candidate> ranked =
      plan::rank(ops::problem_of(args_of(x)), device.backend().description());
  std::erase_if(ranked, [&](const auto& one) { return one.config.family().name() != family; });
  if (ranked.empty()) throw std::logic_error(fmt::format("{} cannot run {}", family, to_string(x)));
  std::vector<GemmCase> cases(std::min(count, ranked.size()), x);
  for (size_t i = 0; i < cases.size(); ++i)
    cases[i].config = to_string(ranked[i * ranked.size() / cases.size()].config);
  return cases;
}

bool runs_everything(Device device) {
  return !device.name().starts_with("emulated") || environment("TEGULA_TEST_ALL") == "1";
}

std::vector<GemmCase> some_of(Device device, std::vector<GemmCase> cases, size_t count) {
  if (runs_everything(device)) return cases;
  std::seed_seq seed(device.name().begin(), device.name().end());
  std::ranges::shuffle(cases, std::mt19937(seed));
  cases.resize(std::min(count, cases.size()));
  return cases;
}

}  // namespace tegula::test
