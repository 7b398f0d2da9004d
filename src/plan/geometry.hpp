// What follows from a configuration for one problem: the kernel's shape, its grid and its
// workspace.
#pragma once

#include <bit>
#include <cstdint>

#include <tegula/device/core/gemm_shape.hpp>
#include <tegula/device/core/repack_params.hpp>

#include "plan/config.hpp"
#include "plan/device_description.hpp"
#include "plan/problem.hpp"

namespace tegula::plan {

// A strided operand is read, or repacked, as if it were K-major.
constexpr Major major_of(const Operand& operand) {
  return operand.order == Order::mn_major ? Major::mn : Major::k;
}

// Whether the products run at the tensor cores' full rate in bytes. wgmma takes only these.
constexpr bool has_fast_instructions(const Problem& problem) {
  return size_of(problem.input) <= 2 || problem.precision != Precision::full;
}

constexpr bool is_power_of_two(int value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

// Only the Hopper kernel splits floats. To the portable one, tf32x3 is plain f32.
constexpr bool splits_floats(const Config& config, const Problem& problem) {
  return problem.precision == Precision::tf32x3 && config.family == Family::hopper;
}

struct Operands {
  Operand a;
  Operand b;
};

// As the kernel finds them. Only wgmma's rows can be transposed tf32: see WarpgroupAccumulator.
constexpr Operands operands_of(const Config& config, const Problem& problem) {
  const auto found = [&](const Operand& operand, bool gives_rows) -> Operand {
    if (operand.order != Order::mn_major || problem.precision != Precision::tf32) return operand;
    if (gives_rows && config.family == Family::hopper && operand.aligned) return operand;
    return {.order = Order::strided, .aligned = false, .broadcast = operand.broadcast};
  };
  return {found(problem.a, !config.swapped), found(problem.b, config.swapped)};
}

// Whether TMA or cp.async could read the operands only after a repack.
constexpr bool needs_repack(const Config& config, const Problem& problem) {
  const Operands operands = operands_of(config, problem);
  return problem.k > 0 &&
         (!operands.a.aligned || !operands.b.aligned || splits_floats(config, problem));
}

kernels::RepackMode repack_mode(const Config& config, const Problem& problem);

// K as the kernel sees it.
int depth_of(const Config& config, const Problem& problem);

kernels::GemmTile tile_of(const Config& config, const Problem& problem);
kernels::HopperShape hopper_shape(const Config& config, const Problem& problem);
kernels::PortableShape portable_shape(const Config& config, const Problem& problem);

// What each stage receives. TMA is slow to fill in rows that lie outside a matrix, so an operand
// with fewer lines than the tile loads only those. The rest keep stale values, whose sums nobody
// stores.
kernels::GemmTile loaded_tile(const Config& config, const Problem& problem);

// Of the TMA boxes that store D, none of which may reach into the next tile.
int stored_box_rows(const Config& config, const Problem& problem);

// A thread has few of its accumulator's rows and many of its columns, so these loads of an epilogue
// are the ones that cost time and registers.
int loads_along_accumulator(const Config& config, const Problem& problem);

// Groups of rows are cut at multiples of this from their start.
int row_grain(const Config& config, const Problem& problem);

int threads_per_block(const Config& config, const Problem& problem,
                      const DeviceDescription& device);
int shared_bytes(const Config& config, const Problem& problem);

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

// The rows and columns of clusters' tiles, within one matrix, that run at the same time.
Coordinate wave_shape(const Schedule& schedule);

// An operand's aligned copy. It has no bytes if the operand is read where it lies.
struct Repacked {
  int64_t columns = 0;
  int64_t pitch = 0;         // in elements
  int64_t batch_stride = 0;  // the same
  int64_t bytes = 0;
};

// The workspace holds A, B, the gate, and then the partial sums or the groups' row tiles.
struct Workspace {
  static constexpr int64_t alignment = 256;

  Repacked a;
  Repacked b;
  Repacked gate;
  int64_t partial_bytes = 0;
  int64_t row_tile_bytes = 0;

  int64_t b_offset() const { return detail::round_up(a.bytes, alignment); }

  int64_t gate_offset() const { return b_offset() + detail::round_up(b.bytes, alignment); }

  int64_t scratch_offset() const { return gate_offset() + detail::round_up(gate.bytes, alignment); }

  int64_t bytes() const { return scratch_offset() + partial_bytes + row_tile_bytes; }
};

// The repacked operands alone.
Workspace copies_of(const Config& config, const Problem& problem);

Workspace workspace_of(const Config& config, const Problem& problem, const Schedule& schedule);

}  // namespace tegula::plan
