// What the costs of the kernels for narrow products share. All its times are in cycles.
#pragma once

#include "plan/cost/run.hpp"

namespace tegula::plan::cost {

// The work of the busiest block, and of its SM.
struct Shares {
  Shares(const Schedule& schedule, const DeviceDescription& device)
      : crowd(std::ceil(1.0 * schedule.workers / device.sm_count)) {
    const int streamed = schedule.streamed_steps;
    if (streamed > 0)
      parts = 1 + (schedule.order.count() > 1 && schedule.streamed_pitch % streamed != 0);
    const double waves = std::ceil(1.0 * schedule.whole_tiles / schedule.workers);
    const double whole_on_sm =
        std::ceil(1.0 * schedule.whole_tiles / std::min(schedule.workers, device.sm_count));
    tiles = waves + parts;
    steps = waves * schedule.steps + streamed;
    tiles_on_sm = whole_on_sm + crowd * parts;
    steps_on_sm = whole_on_sm * schedule.steps + crowd * streamed;
  }

  double crowd;      // the blocks on that SM
  double parts = 0;  // of streamed tiles
  double tiles;
  double steps;
  double tiles_on_sm;
  double steps_on_sm;
};

// If each passes between the device's memory and its SMs once.
inline double least_bytes(const Problem& problem) {
  const auto bytes_of = [&](const Operand& operand, int lines) {
    return 1.0 * (operand.broadcast ? 1 : problem.batch) * lines * problem.k *
           size_of(problem.input());
  };
  return bytes_of(problem.a, problem.m) + bytes_of(problem.b, problem.n) +
         1.0 * problem.bytes_per_output() * problem.batch * problem.m * problem.n;
}

struct Bounds {
  double issue;
  double chain;  // of one block's waits
  double load;
  double memory;
  double extra;
};

// Such kernels are far from the power limit.
inline Estimate estimate_of(const Bounds& bounds, double sharpness,
                            const DeviceDescription& device) {
  const auto [issue, chain, load, memory, extra] = bounds;
  const double cycle = 1 / device.clock_rate;
  const double seconds = (extra + slowest({issue, chain, load, memory}, sharpness)) * cycle;
  return {.seconds = seconds,
          .unthrottled = seconds,
          .multiply = issue * cycle,
          .load = std::max(load, chain) * cycle,
          .memory = memory * cycle,
          .extra = extra * cycle};
}

}  // namespace tegula::plan::cost
