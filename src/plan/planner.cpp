#include "plan/planner.hpp"

#include <map>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "plan/cost/estimate.hpp"
#include "plan/menu.hpp"
#include "plan/pieces.hpp"

namespace tegula::plan {
namespace {

// Near ties go to a schedule that needs no second kernel, and at the power limit to blocks that
// share their loads.
double handicap(const Config& config, const Problem& problem, const DeviceDescription& device,
                const Estimate& time) {
  const bool streams_last_wave =
      config.stream > 1 && tile_count(config, problem) > worker_limit(config, problem, device);
  const bool wastes_power =
      config.cluster.sharing_operands() == 1 && time.seconds > 1.02 * time.unthrottled;
  return config.family().handicap(config, problem, device) * (streams_last_wave ? 1.02 : 1) *
         (wastes_power ? 1.01 : 1);
}

[[noreturn]] void fail_for_lack_of_candidates(Problem problem, const DeviceDescription& device) {
  const TileShape pinned = std::exchange(problem.tile, {});
  std::set<std::pair<int, int>> tiles;
  for (const Config& config : candidates(problem, device)) {
    tiles.emplace(config.tile_m, config.tile_n);
  }
  if (tiles.empty()) {
    fail(ErrorCode::unsupported,
         "gemm: no kernel for {} can run {}.\n  Cut it into smaller products.", device.arch,
         to_string(problem));
  }
  std::string list;
  for (const auto& [m, n] : tiles) list += fmt::format(" {}x{}", m, n);
  fail(
      ErrorCode::invalid_argument,
      "gemm: options.tile is {}x{}, which no kernel for {} has.\n  Leave it out, or use one of:{}.",
      pinned.m, pinned.n, device.arch, list);
}

}  // namespace

std::vector<Candidate> rank(const Problem& problem, const DeviceDescription& device) {
  std::multimap<double, Candidate> by_merit;
  // What one launch computes depends on whether it repacks, and keeps partial sums beside that.
  const Problem repacked = repacked_piece(problem, false);
  const Problem streamed = repacked_piece(problem, true);
  const auto add_those_for = [&](const Problem& piece) {
    for (const Config& config : candidates(piece, device)) {
      const Problem& own = !config.repack ? problem : config.stream > 1 ? streamed : repacked;
      if (own != piece) continue;
      if (piece != problem && broken_rule(config, problem, device) != nullptr) continue;
      const Estimate time = estimate(config, problem, device);
      by_merit.emplace(time.seconds * handicap(config, piece, device, time),
                       Candidate{config, time.seconds});
    }
  };
  add_those_for(problem);
  if (repacked != problem) add_those_for(repacked);
  if (streamed != repacked) add_those_for(streamed);
  if (by_merit.empty()) fail_for_lack_of_candidates(problem, device);
  std::vector<Candidate> ranked;
  ranked.reserve(by_merit.size());
  for (const auto& [merit, candidate] : by_merit) ranked.push_back(candidate);
  return ranked;
}

std::string why_not(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const char* rule = broken_rule(config, problem, device);
  return rule != nullptr ? rule : "";
}

}  // namespace tegula::plan
