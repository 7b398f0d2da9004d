// What follows from a configuration for one problem: the kernel's shape, its grid and its
// workspace.
#pragma once

#include <bit>
#include <cstdint>

#include <tegula/device/kernels/gemm/repack_params.hpp>

#include "plan/family.hpp"

namespace tegula::plan {

using kernels::Schedule;

// A strided operand is read, or repacked, as if it were K-major.
constexpr Major major_of(const Operand& operand) {
  return operand.order == Order::mn_major ? Major::mn : Major::k;
}

// For a kernel that cannot transpose the operand on its way out of shared memory.
constexpr Operand untransposed(const Operand& operand) {
  if (operand.order != Order::mn_major) return operand;
  return {.order = Order::strided, .aligned = false, .broadcast = operand.broadcast};
}

inline int sum_bytes(const Problem& problem) { return size_of(detail::sum_type(problem.input())); }

constexpr bool is_power_of_two(int value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

inline Operands operands_of(const Config& config, const Problem& problem) {
  return config.family().operands(config, problem);
}

inline Resources resources_of(const Config& config, const Problem& problem,
                              const DeviceDescription& device) {
  return config.family().resources(config, problem, device);
}

inline bool splits_floats(const Config& config, const Problem& problem) {
  return operands_of(config, problem).multiplied == kernels::Multiplied::tf32_pair;
}

// Whether TMA or cp.async could read the operands only after a repack.
bool needs_repack(const Config& config, const Problem& problem);

kernels::RepackMode repack_mode(const Config& config, const Problem& problem);

// K as the kernel sees it.
int depth_of(const Config& config, const Problem& problem);

kernels::GemmTile tile_of(const Config& config, const Problem& problem);

// "4 stages in 193 KiB"
std::string stages_text(const Config& config, const Problem& problem,
                        const DeviceDescription& device);

// The most shared memory that each of `blocks` blocks on one SM can have.
int shared_bytes_available(const DeviceDescription& device, int blocks);

inline bool is_limited(const Problem& problem, const DeviceDescription& device) {
  return problem.max_sms != 0 && problem.max_sms < device.sm_count;
}

// How many clusters may run at once. For clusters above two blocks it is an estimate that is the
// same on every card of a model; the launch asks the driver.
int worker_limit(const Config& config, const Problem& problem, const DeviceDescription& device);

// Of clusters' tiles. It may be too large for a Schedule.
int64_t tile_count(const Config& config, const Problem& problem);

// All but Schedule::partials.
Schedule schedule_of(const Config& config, const Problem& problem, int worker_limit);

// Whether the schedule's workers are launched, and not a block for each tile.
inline bool is_persistent(const Config& config, const Problem& problem,
                          const DeviceDescription& device) {
  return resources_of(config, problem, device).is_persistent || config.stream > 1 ||
         is_limited(problem, device);
}

// The rows and columns of clusters' tiles, within one matrix, that run at the same time.
Coordinate wave_shape(const Schedule& schedule);

// An operand's aligned copy. It has no bytes if the operand is read where it lies.
struct Repacked {
  int64_t columns = 0;
  int64_t pitch = 0;         // in elements
  int64_t batch_stride = 0;  // the same
  int64_t bytes = 0;
};

// What the family's kernel leaves of one of the epilogue's reductions.
struct TotalParts {
  int lines;
  int count;  // for each line
  int matrices;
  int64_t bytes;
};

TotalParts parts_of(const FormulaStep& total, const Config& config, const Problem& problem);

// Of all the epilogue's reductions.
int64_t total_bytes(const Config& config, const Problem& problem);

// The workspace holds A, B, the gate, the partial sums or the groups' row tiles, and then the parts
// of totals.
struct Workspace {
  static constexpr int64_t alignment = 256;

  Repacked a;
  Repacked b;
  Repacked gate;
  int64_t partial_bytes = 0;
  int64_t row_tile_bytes = 0;
  int64_t total_bytes = 0;

  int64_t b_offset() const { return detail::round_up(a.bytes, alignment); }

  int64_t gate_offset() const { return b_offset() + detail::round_up(b.bytes, alignment); }

  int64_t scratch_offset() const { return gate_offset() + detail::round_up(gate.bytes, alignment); }

  int64_t totals_offset() const { return scratch_offset() + partial_bytes + row_tile_bytes; }

  int64_t bytes() const { return totals_offset() + total_bytes; }
};

// The repacked operands alone.
Workspace copies_of(const Config& config, const Problem& problem);

Workspace workspace_of(const Config& config, const Problem& problem, const Schedule& schedule);

// Of A and B together, if no matrix of the batch is shared.
double operand_bytes(const Problem& problem);

// Whether reading them once takes clearly longer than multiplying them.
bool is_bound_by_reading(const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan
