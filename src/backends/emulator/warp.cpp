// Convergence, shuffles and votes.
#include <bit>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

template <class Visit>
void for_each_lane(Warp& warp, LaneMask lanes, const Visit& visit) {
  for (lanes &= warp.live; lanes != 0; lanes &= lanes - 1) {
    visit(warp.lanes[std::countr_zero(lanes)]);
  }
}

struct Exchange {
  uint64_t value;
  int source_lane;
  uint64_t* result;
};

uint64_t shuffle(LaneMask lanes, uint64_t value, int source_lane) {
  Thread& thread = running_thread();
  Warp& warp = *thread.warp;
  // What a lane that takes no part gives is undefined.
  uint64_t result = ~uint64_t{0};
  const Exchange own = {value, source_lane & (thread.block->cluster.grid.device.warp_size - 1),
                        &result};
  if (converge(thread, "a shuffle", lanes, &own)) {
    for_each_lane(warp, lanes, [&](const Thread& lane) {
      const auto& exchange = operands_of<Exchange>(lane);
      if (((lanes & warp.live) >> exchange.source_lane & 1) == 0) return;
      *exchange.result = operands_of<Exchange>(warp.lanes[exchange.source_lane]).value;
    });
  }
  return result;
}

LaneMask ballot(LaneMask lanes, bool vote) {
  Thread& thread = running_thread();
  LaneMask votes = 0;
  const Exchange own = {vote ? thread.lane_bit() : 0, 0, &votes};
  if (converge(thread, "a ballot", lanes, &own)) {
    for_each_lane(*thread.warp, lanes,
                  [&](const Thread& lane) { votes |= operands_of<Exchange>(lane).value; });
    for_each_lane(*thread.warp, lanes,
                  [&](const Thread& lane) { *operands_of<Exchange>(lane).result = votes; });
  }
  return votes;
}

void sync_warp(LaneMask lanes) { converge(running_thread(), "sync_warp", lanes, nullptr); }

}  // namespace

bool converge(Thread& thread, const char* instruction, LaneMask lanes, const void* operands) {
  Warp& warp = *thread.warp;
  if ((lanes & thread.lane_bit()) == 0) {
    report("divergent warp: the mask {:#x} of {} leaves out the calling lane.", lanes, instruction);
  }
  thread.instruction = instruction;
  thread.operands = operands;
  warp.converging |= thread.lane_bit();
  const auto missing = [&] { return lanes & warp.live & ~warp.converging; };
  // A lane that exits wakes the others too, as it may have been the last one missing.
  while (missing() != 0) {
    thread.suspend(
        [&] { return fmt::format("waiting in {} for the lanes {:#x}", instruction, missing()); });
    if ((warp.converging & thread.lane_bit()) == 0) return false;
  }
  for_each_lane(warp, lanes, [&](const Thread& lane) {
    if (lane.instruction == instruction) return;
    report("divergent warp: this lane is at {}, but lane {} is at {}.", instruction,
           lane.position.lane, lane.instruction);
  });
  warp.converging &= ~lanes;
  warp.ready = (warp.ready | (lanes & warp.live)) & ~thread.lane_bit();
  return true;
}

bool converge_whole_warp(Thread& thread, const char* instruction, const void* operands) {
  if (!converge(thread, instruction, arch::emulated::all_lanes, operands)) return false;
  const int warp_size = thread.block->cluster.grid.device.warp_size;
  const int live = std::popcount(thread.warp->live);
  if (live != warp_size) {
    report("divergent warp: {} needs all {} lanes, but only {} are running.", instruction,
           warp_size, live);
  }
  return true;
}

void add_warp_instructions(Machine& machine) {
  machine.kept_word = [](int number) { return running_thread().kept_words[number]; };
  machine.keep_word = [](int number, uint32_t value) {
    running_thread().kept_words[number] = value;
  };
  machine.position = []() -> const arch::emulated::Position& { return running_thread().position; };
  machine.shuffle = shuffle;
  machine.ballot = ballot;
  machine.sync_warp = sync_warp;
}

}  // namespace tegula::backends::emulator
