#include <algorithm>

#include <fmt/core.h>

#include "plan/cost/estimate.hpp"
#include "plan/pieces.hpp"
#include "plan/planner.hpp"
#include "plan/untried.hpp"

namespace tegula::plan {
namespace {

constexpr double microsecond = 1e-6;

std::string shape_line(const Config& config, const Schedule& schedule) {
  const ClusterShape& cluster = config.cluster;
  std::string line =
      fmt::format("tiles of {}x{}x{}, {} in all, on {} blocks", config.tile_m, config.tile_n,
                  config.tile_k, int64_t{schedule.order.count()} * cluster.sharing_operands(),
                  int64_t{schedule.workers} * cluster.size());
  if (cluster.m > 1) line += fmt::format("; {} blocks share each tile of B", cluster.m);
  if (cluster.n > 1) line += fmt::format("; {} blocks share each tile of A", cluster.n);
  if (cluster.k > 1) line += fmt::format("; {} blocks of a cluster split K", cluster.k);
  if (schedule.streamed_steps > 0) {
    line += fmt::format("; the last {} are streamed in runs of {} steps",
                        (schedule.order.count() - schedule.whole_tiles) * cluster.size(),
                        schedule.streamed_steps);
  }
  return line;
}

std::string workspace_line(const Workspace& workspace, kernels::RepackMode mode, bool gathers_a) {
  std::string line;
  const auto add = [&](int64_t bytes, const std::string& purpose) {
    if (bytes > 0) line += fmt::format("{}{} bytes {}", line.empty() ? "" : ", ", bytes, purpose);
  };
  const std::string why = mode == kernels::RepackMode::split ? " into high and low parts"
                          : mode == kernels::RepackMode::spread
                              ? " with each group at a step's start"
                              : ", whose rows are not 16-byte aligned or run the wrong way";
  add(workspace.a.bytes, gathers_a ? "to gather A's rows" : "to repack A" + why);
  add(workspace.b.bytes, "to repack B" + why);
  add(workspace.gate.bytes, "to repack the gate");
  add(workspace.partial_bytes, "for partial sums");
  add(workspace.total_bytes, "for the parts of totals");
  add(workspace.row_tile_bytes, "to list the groups' tiles");
  return line.empty() ? "none" : line;
}

std::string reasons(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const Estimate time = estimate(config, problem, device);
  const double longest = std::max({time.multiply, time.load, time.memory, time.power, time.extra});
  const char* limit = longest == time.multiply ? "arithmetic"
                      : longest == time.memory ? "device memory"
                      : longest == time.power  ? "power"
                      : longest == time.load   ? "loads through L2"
                                               : "fixed costs";
  std::string text = fmt::format(
      "predicted {:.1f} us, limited by {} (multiply {:.1f}, load {:.1f}, memory {:.1f}, power "
      "{:.1f}, fixed "
      "{:.1f})",
      time.seconds / microsecond, limit, time.multiply / microsecond, time.load / microsecond,
      time.memory / microsecond, time.power / microsecond, time.extra / microsecond);

  const std::vector<Candidate> ranked = rank(problem, device);
  const auto rival = std::ranges::find_if(ranked, [&](const Candidate& other) {
    return other.config.tile_m != config.tile_m || other.config.tile_n != config.tile_n;
  });
  text += fmt::format("\n           {} {} candidates",
                      ranked.front().config == config ? "the best of" : "chosen over the model's",
                      ranked.size());
  if (rival != ranked.end()) {
    text += fmt::format("; the best other tile, {}x{}, would take {:.1f} us", rival->config.tile_m,
                        rival->config.tile_n, rival->seconds / microsecond);
  }
  return text;
}

}  // namespace

std::string explain(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const Problem piece = piece_of(config, problem);
  const int workers = worker_limit(config, problem, device);
  Schedule schedule = schedule_of(config, piece, workers);
  if (!is_persistent(config, problem, device)) schedule.workers = schedule.whole_tiles;
  std::string shape = shape_line(config, schedule);
  if (piece != problem) {
    shape += fmt::format("; that for each of {} pieces of {}x{}x{}, to bound the workspace",
                         piece_count(piece, problem), piece.batch, piece.m, piece.d_columns());
  }
  return fmt::format(
      "problem:   {}\n"
      "device:    {} ({}, {} SMs)\n"
      "shape:     {}\n"
      "pipeline:  {}\n"
      "workspace: {}\n"
      "kernel:    {}\n"
      "why:       {}\n{}",
      to_string(problem), device.model, device.arch, device.sm_count, shape,
      config.family().pipeline(config, problem, device),
      workspace_line(workspace_of(config, problem, workers), repack_mode(config, problem),
                     problem.gathers_a),
      to_string(config), reasons(config, problem, device),
      note_on_untried(config, problem, device));
}

}  // namespace tegula::plan
