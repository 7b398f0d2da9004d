#include "ops/gemm/cpu_blocks.hpp"

#include <charconv>
#include <thread>

#include "base/environment.hpp"
#include "ops/gemm/checks.hpp"

namespace tegula::ops {
namespace {

using detail::ceil_div;

// Each block packs its operands anew, so small ones waste time. Large ones leave threads idle, and
// take memory for their sums and widened operands.
constexpr int64_t shortest_side = 64;
constexpr int64_t short_side = 192;
constexpr int64_t longest_side = 1024;
constexpr int64_t longest_sliver = 16 * longest_side;
constexpr int64_t enough_blocks = 32;
constexpr int64_t fewest_blocks = 4;

// In multiply-adds, which a core does about 30 of in a nanosecond.
constexpr double cost_of_an_element = 4;
constexpr double cost_of_a_matrix = 1e3;
constexpr double worth_a_thread = 5e5;

double cost_of(const CpuBlock& block) {
  const auto m = static_cast<double>(block.rows.size());
  const auto n = static_cast<double>(block.columns.size());
  const auto k = static_cast<double>(block.depth.size());
  return static_cast<double>(block.entries.size()) *
         (m * n * k + cost_of_an_element * (m * k + k * n + m * n) + cost_of_a_matrix);
}

// Equal parts, of whole vectors. The loops take three at a time, where there are many.
int64_t part_of(const Range& range, int64_t side) {
  constexpr int64_t vector = 16;
  const int64_t part = ceil_div(range.size(), ceil_div(range.size(), side));
  return detail::round_up(part, part > 8 * vector ? 3 * vector : vector);
}

// A matrix-vector product whose blocks cut across the matrix's contiguous lines. Short pieces of
// those would defeat the processor's prefetching.
bool cuts_lines_short(const GemmArgs& args) {
  return (args.d.columns == 1 && args.a.row_stride == 1) ||
         (args.d.rows == 1 && args.b.column_stride == 1);
}

// Its usual blocks would end before the processor has begun to fetch ahead.
bool is_sliver(const CpuBlock& whole) {
  return std::max(std::min(whole.rows.size(), whole.columns.size()), whole.depth.size()) <=
         shortest_side;
}

void cut(const CpuBlock& whole, const GemmArgs& args, std::vector<CpuBlock>& blocks) {
  if (whole.rows.size() == 0 || whole.columns.size() == 0) return;
  const auto blocks_with = [&](int64_t side) {
    return ceil_div(whole.rows.size(), side) * ceil_div(whole.columns.size(), side);
  };
  // A column's place in its block decides the order of its sums, so it must not follow M then.
  const bool is_shared = !args.options.batch_invariant && cost_of(whole) >= 2 * worth_a_thread;
  int64_t side = is_shared && is_sliver(whole) ? longest_sliver : longest_side;
  const auto has_too_few = [&] {
    const int64_t count = blocks_with(side) * whole.entries.size();
    return side > short_side && !cuts_lines_short(args)
               ? count < enough_blocks
               : side > shortest_side && count < fewest_blocks;
  };
  while (is_shared && has_too_few()) side -= shortest_side;
  const double runs = std::clamp<double>(4 * cost_of(whole) / worth_a_thread, 1, 4 * enough_blocks);
  const int64_t entries = std::max<int64_t>(whole.entries.size() / static_cast<int64_t>(runs), 1);
  whole.entries.for_each_part(entries, [&](const Range& some) {
    whole.rows.for_each_part(part_of(whole.rows, side), [&](const Range& rows) {
      whole.columns.for_each_part(part_of(whole.columns, side), [&](const Range& columns) {
        blocks.push_back({some, rows, columns, whole.depth});
      });
    });
  });
}

}  // namespace

// OMP_NUM_THREADS is how users hold back their other numerical libraries.
int64_t most_cpu_threads() {
  static const int64_t cores = std::thread::hardware_concurrency();
  const std::string_view asked = environment("OMP_NUM_THREADS");
  int64_t count = 0;
  std::from_chars(asked.begin(), asked.end(), count);
  return count > 0 ? std::min(count, cores) : cores;
}

CpuBlocks cpu_blocks_of(const GemmArgs& args) {
  const int64_t m = args.d.rows;
  const int64_t k = args.a.columns;
  const bool by_rows = is_grouped(args, Groups::Axis::m);
  std::vector<CpuBlock> blocks;
  CpuBlock whole = {{0, entries_of(args)}, {0, by_rows ? 0 : m}, {0, args.d.columns}, {0, k}};
  if (!args.groups) cut(whole, args, blocks);
  for (int64_t group = 0; args.groups && group < entries_of(args); ++group) {
    const auto end_of = [&](int64_t which, int64_t least, int64_t most) {
      return std::clamp<int64_t>(which < 0 ? 0 : args.groups->offsets[which], least, most);
    };
    whole.entries = {group, group + 1};
    if (by_rows) {
      whole.rows = {whole.rows.end, end_of(group, whole.rows.end, m)};
    } else {
      whole.depth.begin = end_of(group - 1, 0, k);
      whole.depth.end = end_of(group, whole.depth.begin, k);
    }
    cut(whole, args, blocks);
  }

  double useful_threads = 0;
  for (const CpuBlock& block : blocks) useful_threads += cost_of(block) / worth_a_thread;
  const double threads =
      useful_threads < 2 ? 1 : std::min(useful_threads, static_cast<double>(most_cpu_threads()));
  return {std::move(blocks), whole.rows.end, static_cast<int64_t>(threads)};
}

CpuBlocks cpu_blocks_along_k(const GemmArgs& args, const CpuBlocks& usual) {
  // Where K runs along a matrix's contiguous lines, the parts must not cut those short.
  const int64_t shortest_depth = cuts_lines_short(args) ? 128 : 2048;
  constexpr int64_t most_sums = int64_t{1} << 20;
  const int64_t m = args.d.rows;
  const int64_t n = args.d.columns;
  const int64_t k = args.a.columns;
  CpuBlock block = {{0, args.d.batch}, {0, m}, {0, n}, {0, k}};
  const auto useful_threads = static_cast<int64_t>(cost_of(block) / worth_a_thread);
  // Adding up the parts' sums must take far less than reading the operands.
  const int64_t count = std::min({useful_threads, enough_blocks, k / shortest_depth,
                                  k / (16 * std::min(m, n)), most_sums / m / n / args.d.batch});
  CpuBlocks work = {{}, m, std::min(count, most_cpu_threads())};
  if (count < 2 || (count <= std::ssize(usual.blocks) && !cuts_lines_short(args))) return work;
  const Range depth = block.depth;
  depth.for_each_part(part_of(depth, ceil_div(k, count)), [&](const Range& part) {
    block.depth = part;
    work.blocks.push_back(block);
  });
  return work;
}

}  // namespace tegula::ops
