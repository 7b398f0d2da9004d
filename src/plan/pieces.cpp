#include "plan/pieces.hpp"

#include <algorithm>

namespace tegula::plan {
namespace {

using detail::ceil_div;

// A piece starts where a block of scales does, and so keeps every tensor's alignment too.
constexpr int grain = kernels::scale_block;

constexpr int64_t most_total_bytes = int64_t{32} << 20;

// The most that any configuration repacks.
Workspace largest_copies(const Problem& problem) {
  Workspace largest;
  for (Config config : blank_configs()) {
    config.tile_k = swizzle_bytes / size_of(problem.input());
    config.repack = true;
    const Workspace copies = copies_of(config, problem);
    if (copies.bytes() > largest.bytes()) largest = copies;
  }
  return largest;
}

// Cuts `extent` into the fewest equal parts, multiples of `step`, for which fits() holds.
template <class Fits>
void cut(int& extent, int step, Fits fits) {
  const int whole = extent;
  int most = 1;  // of the steps that fit
  for (int beyond = ceil_div(whole, step) + 1; beyond - most > 1;) {
    const int middle = most + (beyond - most) / 2;
    extent = static_cast<int>(std::min<int64_t>(int64_t{middle} * step, whole));
    (fits() ? most : beyond) = middle;
  }
  const int steps = ceil_div(whole, step);
  const int64_t even = ceil_div(int64_t{steps}, ceil_div(int64_t{steps}, most));
  extent = static_cast<int>(std::min<int64_t>(even * step, whole));
}

int64_t repack_limit(const Problem& problem, bool streams) {
  const bool holds_more =
      streams || problem.has_totals() || problem.grouping == kernels::Grouping::m;
  return problem.limits.repack_bytes / 5 * (holds_more ? 4 : 5);
}

}  // namespace

int64_t repack_limit(const Config& config, const Problem& problem) {
  return repack_limit(problem, config.stream > 1);
}

Problem repacked_piece(const Problem& problem, bool streams) {
  const int64_t limit = repack_limit(problem, streams);
  Problem piece = problem;
  const auto fits = [&] { return largest_copies(piece).bytes() <= limit; };
  if (problem.k == 0 || fits()) return piece;
  if (problem.grouping == kernels::Grouping::none) {
    const Workspace copies = largest_copies(piece);
    if (copies.a.batch_stride != 0 || copies.b.batch_stride != 0) cut(piece.batch, 1, fits);
    if (fits()) return piece;
  }
  // B takes at most half, or all that A leaves. A then takes the rest.
  const int64_t for_b = limit - std::min(largest_copies(piece).b_offset(), limit / 2);
  cut(piece.n, problem.gated ? 2 * grain : grain, [&] {
    const Workspace copies = largest_copies(piece);
    return copies.bytes() - copies.b_offset() <= for_b;
  });
  if (largest_copies(piece).a.bytes > 0) cut(piece.m, grain, fits);
  return piece;
}

Problem piece_of(const Config& config, const Problem& problem) {
  Problem piece = config.repack ? repacked_piece(problem, config.stream > 1) : problem;
  const auto fits = [&] { return total_bytes(config, piece) <= most_total_bytes; };
  if (!fits() && problem.grouping == kernels::Grouping::none) cut(piece.batch, 1, fits);
  // A few thousand rows keep a piece from being bound by reading B.
  constexpr int enough_rows = 2048;
  if (!fits()) cut(piece.m, grain, [&] { return fits() || piece.m <= enough_rows; });
  if (!fits()) cut(piece.n, problem.gated ? 2 * grain : grain, fits);
  if (!fits()) cut(piece.m, grain, fits);
  return piece;
}

int64_t piece_count(const Problem& piece, const Problem& problem) {
  return ceil_div(int64_t{problem.batch}, piece.batch) * ceil_div(int64_t{problem.m}, piece.m) *
         ceil_div(int64_t{problem.n}, piece.n);
}

Workspace workspace_of(const Config& config, const Problem& problem, int worker_limit) {
  const Problem piece = piece_of(config, problem);
  Workspace workspace = workspace_of(config, piece, schedule_of(config, piece, worker_limit));
  // A piece at the edge may stream more tiles than the first.
  if (config.stream > 1 && piece != problem) {
    workspace.partial_bytes = int64_t{2} * worker_limit * config.cluster.size() * config.tile_m *
                              config.tile_n * sum_bytes(problem);
  }
  return workspace;
}

}  // namespace tegula::plan
