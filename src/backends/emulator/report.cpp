#include "backends/emulator/report.hpp"

#include <algorithm>

#include "backends/emulator/cluster.hpp"
#include "base/fail.hpp"

namespace tegula::backends::emulator {
namespace {

// Kernels mostly use x alone, so a place in a line is one number.
std::string coordinates(Dim3 place, Dim3 extent) {
  if (extent.y == 1 && extent.z == 1) return std::to_string(place.x);
  return fmt::format("({}, {}, {})", place.x, place.y, place.z);
}

std::string name_of_block(const Thread& thread) {
  return "block " + coordinates(thread.position.block, thread.position.grid_size);
}

// "thread 5", or "threads 0-31, 64".
std::string name_of_threads(const std::vector<int>& indices) {
  std::string text = indices.size() == 1 ? "thread " : "threads ";
  for (size_t first = 0; first < indices.size();) {
    size_t last = first;
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", indices[first]);
    if (last > first) text += fmt::format("-{}", indices[last]);
    first = last + 1;
  }
  return text;
}

std::string describe_waits(Block& block) {
  struct Group {
    Stall stall;
    std::vector<int> threads;
  };

  std::vector<Group> groups;
  for (Thread& thread : block.threads) {
    if (thread.has_exited()) continue;
    Stall stall = thread.explain_wait();
    auto group = std::ranges::find(groups, stall, &Group::stall);
    if (group == groups.end()) group = groups.insert(group, {std::move(stall), {}});
    group->threads.push_back(thread.index);
  }

  const std::string name = name_of_block(block.threads[0]);
  if (groups.empty()) return fmt::format("\n  {} has exited", name);
  std::string text;
  for (const auto& [stall, threads] : groups) {
    text += fmt::format("\n  {}, {}: {}{}", name, name_of_threads(threads), stall.reason,
                        block.cluster.grid.module.source_lines(stall.trace));
  }
  return text;
}

[[noreturn]] void throw_report(const Cluster& cluster, std::string_view text) {
  const Grid& grid = cluster.grid;
  fail(ErrorCode::device_fault, "{}\n  in kernel {} on emulated:{}, with TEGULA_EMULATOR_SEED={}",
       text, grid.module.exports().name, grid.device.arch, grid.seed);
}

}  // namespace

Origin origin_here() {
  const Thread& thread = running_thread();
  return {&thread, thread.block->cluster.grid.module.trace_here()};
}

void report_from(const Origin& origin, std::string_view problem) {
  const Thread& thread = *origin.thread;
  const Cluster& cluster = thread.block->cluster;
  throw_report(cluster, fmt::format("{}\n  {}, thread {}{}", problem, name_of_block(thread),
                                    coordinates(thread.position.thread, thread.position.block_size),
                                    cluster.grid.module.source_lines(origin.trace)));
}

void report_deadlock(Cluster& cluster) {
  std::string text = "deadlock: no thread can go on.";
  for (Block& block : cluster.blocks) text += describe_waits(block);
  throw_report(cluster, text);
}

}  // namespace tegula::backends::emulator
