#include "plan/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tegula::plan {
namespace {

constexpr int sector_bytes = 32;
// A fit cannot tell these from the rates that they multiply.
constexpr double power_sharpness = 6;
constexpr double sm_friction = 0.1;
constexpr int instruction_depth_bytes = 32;  // of K, in one wgmma or mma.sync

// A maximum with a rounded corner: limits that are close to each other also hinder each other.
double slowest(std::initializer_list<double> limits, double sharpness) {
  const double largest = std::max(limits);
  if (largest == 0) return 0;
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit / largest, sharpness);
  return largest * std::pow(sum, 1 / sharpness);
}

// Every time here is in cycles.
class Model {
 public:
  Model(const Config& config, const Problem& problem, const DeviceDescription& device,
        const Calibration& calibration)
      : config_(config),
        problem_(problem),
        device_(device),
        c_(calibration),
        tile_(tile_of(config, problem)),
        loaded_(loaded_tile(config, problem)),
        schedule_(schedule_of(config, problem, worker_limit(config, problem, device))),
        workspace_(workspace_of(config, problem, schedule_)),
        is_hopper_(config.family == Family::hopper),
        blocks_(1.0 * schedule_.workers * config.cluster.size()),
        crowd_(std::min<double>(config.blocks_per_sm, std::ceil(blocks_ / device.sm_count))),
        waves_(std::ceil(1.0 * schedule_.whole_tiles / resident_workers())),
        steps_(waves_ * std::ceil(1.0 * schedule_.steps / config.cluster.k) +
               schedule_.streamed_steps),
        all_steps_(1.0 * schedule_.order.count() * config.cluster.sharing_operands() *
                   schedule_.steps),
        memory_bytes_(memory_bytes()) {}

  Estimate estimate() const {
    const double multiply = sharing() * steps_ * multiply_step();
    const double load = loads();
    const double memory = memory_time();
    const double power = energy() / device_.sm_count;
    const double reduce = reduce_time();
    const double fix_up = fix_up_time();
    const double launch = launch_time();

    const double busy = with_stores(slowest({multiply, load}, c_.loop_sharpness));
    // Prefetching keeps memory busy for much of the time between two kernels.
    const double memory_idle =
        (is_hopper_ ? c_.memory_idle_cycles + c_.memory_idle_set_up_cycles * exposed_set_up()
                    : launch) +
        c_.memory_idle_reduce_share * reduce + c_.memory_idle_fix_up_share * fix_up;
    const double unthrottled =
        slowest({launch + busy + reduce + fix_up, memory + memory_idle}, c_.memory_sharpness) +
        (c_.l2_friction + (multicasts_twice_over() ? c_.multicast_friction : 0)) * l2_time() +
        c_.memory_friction * memory + sm_friction * busy + caution(memory);
    const double repack = repack_time();
    const double cycle = 1 / device_.clock_rate;
    return {.seconds = (repack + slowest({unthrottled, power}, power_sharpness)) * cycle,
            .unthrottled = (repack + unthrottled) * cycle,
            .multiply = multiply * cycle,
            .load = load * cycle,
            .memory = memory * cycle,
            .power = power * cycle,
            .extra = (launch + reduce + fix_up + repack) * cycle};
  }

 private:
  int resident_workers() const {
    return std::min(schedule_.workers, worker_limit(config_, problem_, device_));
  }

  double busy_share() const { return std::min(1.0, blocks_ / device_.sm_count); }

  bool two_fit() const {
    return is_hopper_ && hopper_shape(config_, problem_).blocks_per_sm() > 1 &&
           shared_bytes(config_, problem_) <= shared_bytes_available(device_, 2);
  }

  // When half of the SMs stream an operand alone, the time varies by up to a third with where their
  // blocks land. A near tie should go to a configuration that fills the device.
  double caution(double memory) const {
    constexpr double margin = 0.08;
    constexpr double least_cycles = 12'000;
    return busy_share() <= 0.5 && config_.cluster.k == 1 && memory > least_cycles ? margin * memory
                                                                                  : 0;
  }

  // Blocks that must wait for room take whichever SMs come free first. That fills some groups of
  // SMs, which share a path to L2, and leaves others half empty.
  bool is_scattered() const { return is_hopper_ && exposed_set_up() > 0; }

  // Blocks that start while the prior kernel's are still there tend to pair up on the idle SMs.
  double sharing() const {
    if (crowd_ > 1 || !two_fit()) return crowd_;
    return 1 + c_.pairing * std::min(1.0, 2 * blocks_ / device_.sm_count);
  }

  double input_bytes(int lines) const { return 1.0 * lines * problem_.k * size_of(problem_.input); }

  double output_bytes() const {
    return 1.0 * problem_.batch * problem_.m * problem_.n * size_of(problem_.output) *
           (problem_.reads_c ? 2 : 1);
  }

  double tensor_cycles(double multiply_adds) const {
    return multiply_adds / multiply_adds_per_sm_cycle(device_, problem_.input);
  }

  // What the matrix instructions of one step read from shared memory.
  double shared_read_bytes() const {
    const int line_bytes = tile_.k * size_of(problem_.input);
    if (!is_hopper_) {
      const kernels::PortableShape shape = portable_shape(config_, problem_);
      return 1.0 * line_bytes * (tile_.m * shape.warps_n + tile_.n * shape.warps_m);
    }
    const double rows = config_.swapped ? tile_.n : tile_.m;
    const double columns = config_.swapped ? tile_.m : tile_.n;
    return line_bytes * (rows + columns * rows / wgmma_rows);
  }

  double multiply_step() const {
    const double ideal = tensor_cycles(1.0 * tile_.m * tile_.n * tile_.k);
    if (!is_hopper_) {
      return slowest({ideal * (device_.has_wgmma() ? c_.mma_sync_slowdown : c_.tensor_slowdown),
                      shared_read_bytes() / c_.ldmatrix_bytes_per_cycle},
                     c_.loop_sharpness) +
             c_.portable_step_cycles / crowd_;
    }
    const double columns = config_.swapped ? tile_.m : tile_.n;
    const double instructions = (config_.swapped ? tile_.n : tile_.m) * 1.0 / wgmma_rows * tile_.k *
                                size_of(problem_.input) / instruction_depth_bytes;
    const double narrow =
        instructions * (c_.narrow_wgmma_cycles + c_.narrow_wgmma_per_column * columns);
    const bool is_lone = crowd_ == 1 && (config_.consumers == 1 || config_.ping_pong);
    return std::max(ideal * c_.tensor_slowdown, narrow) + (is_lone ? c_.lone_consumer_cycles : 0);
  }

  double line_factor(const Operand& operand) const {
    return 1 + (operand.pitch_alignment < swizzle_bytes ? c_.split_line_penalty : 0) +
           (operand.pitch_alignment < sector_bytes ? c_.split_sector_penalty : 0);
  }

  // The bytes of A and of B that the SMs ask for. Multicast asks once for a cluster.
  std::pair<double, double> requested() const {
    const auto one_pass = [&](const Operand& operand, const OperandLayout& layout, int lines) {
      // Panels are loaded whole, even where they reach into the next tile.
      const double excess =
          1.0 * layout.bytes() / (layout.lines * layout.depth * layout.element_bytes);
      return problem_.batch * input_bytes(lines) * line_factor(operand) *
             (lines > layout.lines ? excess : 1);
    };
    return {one_pass(problem_.a, tile_.a(), problem_.m) * schedule_.order.columns,
            one_pass(problem_.b, tile_.b(), problem_.n) * schedule_.order.rows};
  }

  // Other requests for the same lines are merged on their way, the more so the more there are.
  double l2_bytes() const {
    const auto unmerged = [&](int multicast, int sharers, bool are_neighbours) {
      if (multicast > 1 || !is_hopper_) return 1.0;
      return c_.never_merged +
             (1 - c_.never_merged) / (1 + (sharers - 1) / (are_neighbours ? c_.neighbours_to_merge
                                                                          : c_.sharers_to_merge));
    };
    const TileOrder& order = schedule_.order;
    const Coordinate wave = wave_shape(schedule_);
    const auto [a, b] = requested();
    return a * unmerged(config_.cluster.n, wave.column, order.column_bands) +
           b * unmerged(config_.cluster.m, wave.row, !order.column_bands);
  }

  // Whether neighbouring clusters multicast the same tile, each for itself.
  bool multicasts_twice_over() const {
    const Coordinate wave = wave_shape(schedule_);
    return config_.column_bands ? config_.cluster.n > 1 && wave.column > 1
                                : config_.cluster.m > 1 && wave.row > 1;
  }

  double l2_time() const {
    return l2_bytes() / (c_.l2_bytes_per_sm_cycle * device_.sm_count) *
           std::pow(busy_share(), -(is_scattered() ? c_.scattered_path_share : c_.idle_path_share));
  }

  // The share of an operand's tiles that lies outside the matrix, along its rows and its columns.
  std::pair<double, double> clipped(const OperandLayout& layout, int lines) const {
    const auto outside = [](int64_t extent, int64_t span) {
      return 1 - 1.0 * extent / detail::round_up(std::max<int64_t>(extent, 1), span);
    };
    const Coordinate extent = layout.in_memory(lines, problem_.k);
    return {outside(extent.row, layout.panel_rows()),
            outside(extent.column, layout.panels() * layout.panel_columns())};
  }

  // A tile's bytes, weighted by how slowly they load.
  double load_bytes(const Operand& operand, const OperandLayout& layout, int lines) const {
    const auto [rows, columns] = clipped(layout, lines);
    return layout.bytes() * (line_factor(operand) + c_.clipped_row_penalty * rows +
                             c_.clipped_column_penalty * columns);
  }

  double loads() const {
    const double through_l2 = l2_time();
    const double bytes = load_bytes(problem_.a, loaded_.a(), problem_.m) +
                         load_bytes(problem_.b, loaded_.b(), problem_.n);
    const double latency =
        c_.load_latency + (config_.cluster.sharing_operands() > 1 ? c_.multicast_latency : 0);
    const double waiting = steps_ * latency / (config_.stages - 1);
    if (!is_hopper_) {
      const kernels::PortableShape shape = portable_shape(config_, problem_);
      const int elements =
          tile_.k * ((shape.a_aligned ? 0 : tile_.m) + (shape.b_aligned ? 0 : tile_.n));
      return slowest({through_l2, waiting, crowd_ * steps_ * bytes / c_.copy_bytes_per_cycle},
                     c_.loop_sharpness) +
             steps_ * elements / c_.elements_per_cycle;
    }
    const int boxes = tile_.a().panels() + tile_.b().panels();
    return slowest({through_l2, waiting, sharing() * steps_ * bytes / c_.sm_bytes_per_cycle,
                    steps_ * (c_.producer_step_cycles + boxes * c_.producer_box_cycles)},
                   c_.loop_sharpness);
  }

  double with_stores(double loop) const {
    if (config_.cluster.k > 1 || waves_ == 0) return loop;
    const double slowdown = !is_hopper_           ? c_.portable_store_slowdown
                            : !problem_.d.aligned ? c_.plain_store_slowdown
                                                  : 1;
    const double bytes = 1.0 * std::min(tile_.m, problem_.m) * std::min(tile_.n, problem_.n) *
                         size_of(problem_.output) * (problem_.reads_c ? 2 : 1);
    const double transfer = bytes * slowdown / c_.store_bytes_per_cycle;
    const bool is_narrow =
        is_hopper_ && hopper_shape(config_, problem_).staging().span_bytes < swizzle_bytes;
    const double tile = c_.store_cycles + transfer * (is_narrow ? c_.narrow_store_slowdown : 1);
    if (!config_.ping_pong && crowd_ == 1) return loop + waves_ * tile;
    const double hidden = crowd_ * waves_ - 1;
    return slowest({loop, hidden * std::max(transfer, tile / 2)}, c_.store_sharpness) +
           tile * (1 + hidden * c_.exposed_store_share);
  }

  // The bytes that device memory delivers, counting again what L2 has lost before its next use.
  double memory_bytes() const {
    const TileOrder& order = schedule_.order;
    const Coordinate wave = wave_shape(schedule_);
    const double a = input_bytes(problem_.m);
    const double b = input_bytes(problem_.n);
    const double l2 = c_.usable_l2_share * static_cast<double>(device_.l2_bytes);
    const double wave_bytes = a * wave.row / order.rows + b * wave.column / order.columns;
    const auto lost = [&](double between_uses) { return between_uses / (between_uses + l2); };
    // The operand that the bands cut is needed again in the next wave, the other in the next band.
    const double a_lost = lost(order.column_bands ? a + wave_bytes : wave_bytes);
    const double b_lost = lost(order.column_bands ? wave_bytes : b + wave_bytes);
    double bytes = a * (1 + a_lost * (1.0 * order.columns / wave.column - 1)) +
                   b * (1 + b_lost * (1.0 * order.rows / wave.row - 1));
    if (schedule_.streamed_steps > 0 && config_.stream * streamed_tiles() > schedule_.workers) {
      const double unshared = a * order.columns + b * order.rows;
      bytes += c_.drifting_share * lost(wave_bytes) * streamed_tiles() / order.count() *
               (unshared - bytes);
    }
    return problem_.batch * bytes;
  }

  // Each line belongs to one half of L2, and crosses to the other if any of its readers is there.
  double crossing_time() const {
    const Coordinate wave = wave_shape(schedule_);
    const double bytes = input_bytes(problem_.m) * (1 - std::exp2(-wave.column)) +
                         input_bytes(problem_.n) * (1 - std::exp2(-wave.row));
    return (problem_.batch * bytes + (output_bytes() + partial_bytes()) / 2) /
           (c_.crossing_bytes_per_sm_cycle * device_.sm_count);
  }

  double read_slowdown(const OperandLayout& layout, int sharers) const {
    const double row_bytes = layout.panels() * swizzle_bytes;
    const double short_runs = layout.major == Major::k
                                  ? c_.short_run_bytes / (row_bytes * config_.stages)
                                  : c_.short_panel_bytes / row_bytes;
    const bool is_streamed = schedule_.whole_tiles == 0;
    return 1 + short_runs +
           (is_streamed ? c_.streamed_read_penalty : c_.shared_read_penalty) * (1 - 1.0 / sharers);
  }

  double memory_time() const {
    const Coordinate wave = wave_shape(schedule_);
    const double a = input_bytes(problem_.m);
    const double b = input_bytes(problem_.n);
    const double reads =
        memory_bytes_ *
        (a * read_slowdown(tile_.a(), wave.column) + b * read_slowdown(tile_.b(), wave.row)) /
        std::max(a + b, 1.0);
    const double streaming =
        (reads + output_bytes() * c_.write_slowdown) * c_.memory_slowdown / memory_rate();
    const double mean_steps = all_steps_ / std::min<double>(blocks_, device_.sm_count);
    const double imbalance =
        1 + c_.imbalance_share * (crowd_ * steps_ / std::max(mean_steps, 1.0) - 1) +
        (is_scattered() ? c_.scattered_penalty : c_.idle_sm_penalty) * (1 - busy_share());
    return slowest({slowest({streaming * imbalance, crossing_time()}, c_.memory_sharpness),
                    steps_ * c_.memory_latency / config_.stages},
                   c_.in_flight_sharpness);
  }

  double memory_rate() const { return device_.memory_bandwidth / device_.clock_rate; }

  double energy() const {
    const auto [a, b] = requested();
    const double real = tensor_cycles(1.0 * problem_.batch * problem_.m * problem_.n * problem_.k);
    const double padded = tensor_cycles(all_steps_ * tile_.m * tile_.n * tile_.k);
    return c_.multiply_energy * real + c_.padding_energy * (padded - real) +
           all_steps_ * (c_.shared_read_energy * shared_read_bytes() +
                         c_.shared_write_energy * loaded_.stage_bytes()) +
           c_.l2_energy * (a + b + 2 * partial_bytes()) +
           c_.memory_energy * (memory_bytes_ + output_bytes());
  }

  // The share of the blocks that must wait for room until the prior call's blocks have left.
  double exposed_set_up() const {
    const double room = device_.sm_count * (two_fit() ? 2 : 1) - blocks_;
    return std::clamp(1 - room / blocks_, 0.0, 1.0);
  }

  double launch_time() const {
    if (!is_hopper_) return c_.portable_launch_cycles;
    return c_.launch_cycles + c_.set_up_cycles * exposed_set_up() +
           (config_.cluster.sharing_operands() > 1 ? c_.cluster_cycles : 0);
  }

  double tile_sum_bytes() const {
    return 1.0 * std::min(tile_.m, problem_.m) * tile_.n * sizeof(float);
  }

  double reduce_time() const {
    if (config_.cluster.k == 1) return 0;
    const double remote_share = 1 - 1.0 / config_.cluster.k;
    const double exposed = two_fit() && crowd_ == 1 ? c_.exposed_reduce_share : 1;
    return exposed * waves_ *
           (c_.reduce_cycles + c_.reduce_cycles_per_block * config_.cluster.k +
            crowd_ * tile_sum_bytes() *
                (remote_share / c_.reduce_bytes_per_cycle + 1 / c_.own_reduce_bytes_per_cycle));
  }

  int streamed_tiles() const { return schedule_.order.count() - schedule_.whole_tiles; }

  // How many partial tiles the streamed ones are cut into.
  double parts() const {
    if (schedule_.streamed_steps == 0) return 0;
    const double runs = 1.0 * streamed_tiles() * schedule_.steps / schedule_.streamed_steps;
    return runs + (schedule_.steps % schedule_.streamed_steps == 0 ? 0 : streamed_tiles() - 1);
  }

  double partial_bytes() const { return parts() * config_.cluster.size() * tile_sum_bytes(); }

  double fix_up_time() const {
    if (schedule_.streamed_steps == 0) return 0;
    const bool straddles = streamed_tiles() > 1 && schedule_.steps % schedule_.streamed_steps != 0;
    return c_.fix_up_cycles + c_.fix_up_cycles_per_part * parts() / streamed_tiles() +
           crowd_ * (straddles ? 2 : 1) * tile_sum_bytes() / c_.partial_bytes_per_cycle +
           partial_bytes() / (c_.fix_up_bytes_per_sm_cycle * device_.sm_count);
  }

  double repack_time() const {
    if (!config_.repack) return 0;
    const auto bytes = static_cast<double>(workspace_.a.bytes + workspace_.b.bytes);
    return c_.repack_cycles + c_.repack_slowdown * 2 * bytes / memory_rate();
  }

  const Config& config_;
  const Problem& problem_;
  const DeviceDescription& device_;
  const Calibration& c_;
  kernels::GemmTile tile_;
  kernels::GemmTile loaded_;
  Schedule schedule_;
  Workspace workspace_;
  bool is_hopper_;
  double blocks_;
  double crowd_;      // blocks on the busiest SM
  double waves_;      // whole tiles of the busiest block
  double steps_;      // of the busiest block
  double all_steps_;  // of all blocks
  double memory_bytes_;
};

}  // namespace

Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                  const Calibration& calibration) {
  return Model(config, problem, device, calibration).estimate();
}

}  // namespace tegula::plan
