// How long the busiest SM takes to load, multiply and store its tiles.
#include "plan/cost/traffic.hpp"
#include "plan/hopper/family.hpp"

namespace tegula::plan::hopper {
namespace {

using cost::Run;
using cost::slowest;

constexpr int instruction_depth_bytes = 32;  // of K, in one wgmma

// The tile as wgmma sees it.
Coordinate accumulator_of(const Run& run) {
  return options_of(run.config).swapped ? Coordinate{run.tile.n, run.tile.m}
                                        : Coordinate{run.tile.m, run.tile.n};
}

// Whether only one warpgroup of a block multiplies at a time.
bool is_lone(const Run& run) {
  return options_of(run.config).consumers == 1 || options_of(run.config).ping_pong;
}

double shared_read_bytes(const Run& run) {
  const auto [rows, columns] = accumulator_of(run);
  return run.tile.k * size_of(run.problem.input()) *
         (rows * run.problem.b_share() + 1.0 * columns * rows / wgmma_rows);
}

// Grows from 0 to 1 with the share of the blocks that must wait for room until the prior call's
// blocks have left.
double exposed_set_up(const Run& run) {
  const double room = run.device.sm_count * (run.two_fit ? 2 : 1) - run.blocks;
  return std::pow(std::clamp(1 - room / run.blocks, 0.0, 1.0), run.fitted.set_up_exponent);
}

// Blocks that start while the prior kernel's are still there tend to pair up on the idle SMs.
double sharing(const Run& run) {
  if (run.crowd > 1 || !run.two_fit) return run.crowd;
  return 1 + run.fitted.pairing * std::min(1.0, 2 * run.blocks / run.device.sm_count);
}

// What the tensor cores wait while sums are promoted.
double promotion_step(const Run& run) {
  if (!run.tile.promotes) return 0;
  const bool shuffles =
      run.tile.scaling().any() && shape_of(run.config, run.problem).columns_sharing_a_scale() == 1;
  const double sums_per_cycle = shuffles ? run.fitted.shuffled_promoted_per_cycle
                                : options_of(run.config).swapped
                                    ? run.fitted.swapped_promoted_per_cycle
                                    : run.fitted.promoted_per_cycle;
  return 1.0 * run.tile.m * run.tile.n * run.tile.k * size_of(run.problem.input()) / swizzle_bytes /
         sums_per_cycle;
}

// Gathered rows pass the banks twice, so that shared memory limits all but the widest tiles.
double gathering_step(const Run& run) {
  const OperandLayout rows = options_of(run.config).swapped ? run.tile.b() : run.tile.a();
  if (!run.tile.is_tf32() || rows.major == Major::k) return 0;
  return (shared_read_bytes(run) + rows.bytes() + run.loaded.stage_bytes()) /
         run.fitted.gathering_bytes_per_cycle;
}

// The tensor cores wait meanwhile, unless a second block uses them.
double transposing_step(const Run& run) {
  if (!options_of(run.config).transposing) return 0;
  const OperandLayout columns = options_of(run.config).swapped ? run.tile.a() : run.tile.b();
  return run.fitted.transposing_step_cycles / run.crowd +
         columns.bytes() / run.fitted.transposing_bytes_per_cycle;
}

// Warps decode side by side, so with few of them the units wait for each one's latencies.
double decoding_step(const Run& run, double tensor) {
  const kernels::HopperShape shape = shape_of(run.config, run.problem);
  const Calibration& x = run.fitted;
  const double blocks =
      1.0 * run.tile.n / wgmma_rows * run.tile.k / detail::RecordLayout::block_depth;
  const double decoding =
      blocks * (x.decode_cycles + x.decode_row_cycles * run.tile.m +
                x.decode_instruction_cycles * cost::decoding_instructions(run.problem));
  const double latencies =
      x.decode_step_cycles +
      (x.decode_turn_cycles * blocks / shape.blocks_per_turn() + x.decode_serial_share * decoding) /
          shape.consumers_per_tile();
  return slowest({tensor * x.decode_tensor_slowdown, decoding, latencies / run.crowd},
                 x.decode_sharpness);
}

double ring_fill_time(const Run& run) {
  return run.blocks * std::min<double>(run.steps, run.config.stages) *
         run.tile.packed_bytes(run.tile.n) / run.memory_rate();
}

// Memory serves all stages side by side, so a deep ring's first one is late.
double decoding_delay(const Run& run, double load) {
  if (!run.tile.is_packed()) return 0;
  return run.fitted.decode_launch_cycles + run.fitted.decode_load_share * load +
         run.fitted.decode_fill_share * ring_fill_time(run);
}

// And when memory has sent its last byte, much of such a ring is still to be decoded.
double decoding_backlog(const Run& run) {
  if (!run.tile.is_packed()) return 0;
  return run.fitted.decode_backlog_share *
         std::max(ring_fill_time(run) - run.fitted.decode_in_flight_cycles, 0.0);
}

double multiply_step(const Run& run) {
  const double ideal = run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k);
  if (run.tile.is_packed()) return decoding_step(run, ideal);
  const auto [rows, columns] = accumulator_of(run);
  const double instructions =
      1.0 * rows / wgmma_rows * run.tile.k * size_of(run.problem.input()) / instruction_depth_bytes;
  const double narrow = instructions * (run.fitted.narrow_wgmma_cycles +
                                        run.fitted.narrow_wgmma_per_column * columns);
  return std::max({ideal * run.fitted.tensor_slowdown, narrow, gathering_step(run)}) +
         promotion_step(run) + transposing_step(run) +
         (run.crowd == 1 && is_lone(run) ? run.fitted.lone_consumer_cycles : 0);
}

double load_time(const Run& run) {
  const int sharers = run.config.cluster.sharing_operands();
  const double latency = run.fitted.load_latency + (sharers > 1 ? run.fitted.multicast_latency : 0);
  const int signals = sharers * shape_of(run.config, run.problem).consumers_per_tile() *
                      warpgroup_threads / run.device.warp_size;
  const int boxes = run.tile.a().panels() + (run.tile.is_packed() ? 1 : run.tile.b().panels());
  return slowest(
      {l2_time(run), run.steps * latency / (run.config.stages - 1),
       sharing(run) * run.steps * load_bytes(run) / run.fitted.sm_bytes_per_cycle,
       run.steps * (run.fitted.producer_step_cycles + boxes * run.fitted.producer_box_cycles +
                    signals * run.fitted.signal_cycles)},
      run.fitted.loop_sharpness);
}

// Blocks that share an operand move at the pace of the one whose loads are late.
double cluster_delay(const Run& run, double load) {
  if (run.config.cluster.sharing_operands() == 1) return 0;
  return run.fitted.cluster_cycles +
         run.fitted.cluster_load_share * load / std::max(run.waves, 1.0);
}

// A tile whose size has few factors of two leaves in many small TMA boxes.
double small_box_time(const Run& run) {
  if (!run.problem.d.aligned) return 0;
  const StagingLayout staging = shape_of(run.config, run.problem).staging();
  const double boxes = 1.0 * run.tile.m * run.tile.d_columns() /
                       (stored_box_rows(run.config, run.problem) * staging.box_columns());
  return boxes * run.fitted.store_box_cycles +
         run.tile_output_bytes() / run.fitted.store_bytes_per_cycle * run.fitted.short_store_bytes *
             (1.0 / staging.row_bytes() - 1.0 / swizzle_bytes);
}

// What a tile's further outputs, inputs and totals add to its store.
double exchange_time(const Run& run) {
  const Calibration& x = run.fitted;
  const kernels::HopperShape shape = shape_of(run.config, run.problem);
  const ExchangeRing& ring = shape.exchange;
  const int chunks = shape.stored_chunks();
  const double late =
      ring.inputs > 0 ? 1.0 * (chunks - ring.buffers) / (ring.buffers * ring.buffers) : 0;
  const auto crossing = std::ranges::count_if(run.problem.epilogue, [&](const FormulaStep& step) {
    return is_total(step.term) && is_of_rows(step.term) == shape.swapped;
  });
  return chunks * (ring.inputs + run.problem.saves()) * x.epilogue_chunk_cycles +
         late * x.epilogue_late_cycles +
         1.0 * crossing * run.tile.m * run.tile.d_columns() * x.epilogue_crossing_cycles;
}

// All blocks move those at once.
double exchange_burst(const Run& run) {
  const double bytes = run.problem.bytes_per_output() - size_of(run.problem.output);
  return run.fitted.epilogue_traffic_share * bytes * run.tile.m * run.tile.d_columns() *
         run.blocks / run.memory_rate();
}

// Ordinary stores are bound by their latency, so the consumers of a tile hide each other's.
double plain_store_time(const Run& run) {
  if (run.problem.d.aligned) return 0;
  return run.fitted.plain_store_sum_cycles * run.tile.m * run.tile.n /
         std::pow(shape_of(run.config, run.problem).consumers_per_tile(),
                  run.fitted.plain_store_sharing);
}

double with_stores(const Run& run, double loop) {
  if (run.config.cluster.k > 1 || run.waves == 0) return loop;
  const double transfer =
      transfer_time(run, run.problem.d.aligned ? 1 : run.fitted.plain_store_slowdown,
                    loads_along_accumulator(run.config, run.problem), is_lone(run)) +
      plain_store_time(run);
  const bool is_narrow = shape_of(run.config, run.problem).staging().span_bytes < swizzle_bytes;
  const double tile = run.fitted.store_cycles + small_box_time(run) + exchange_time(run) +
                      transfer * (is_narrow ? run.fitted.narrow_store_slowdown : 1);
  const bool is_plain = run.problem.has_plain_store();
  if (options_of(run.config).ping_pong || run.crowd > 1) {
    const double turn = transfer * (run.problem.d.aligned ? 1 : run.fitted.plain_store_turn_share);
    return with_stores_beside(run, loop, tile, turn, 1) +
           (is_plain ? 0 : (run.waves - 1) * tile * run.fitted.epilogue_beside_share);
  }
  const double unheld = is_plain ? 0 : run.fitted.epilogue_unheld_share;
  return with_stores_between(run, loop, tile, transfer) +
         (run.waves - 1) * (transfer * unheld + exchange_burst(run));
}

}  // namespace

Estimate HopperFamily::estimate(const Config& config, const Problem& problem,
                                const DeviceDescription& device, const Calibration& fitted) const {
  const kernels::HopperShape shape = shape_of(config, problem);
  Run run = {config, problem, device, fitted};
  run.loaded = loaded_tile(config, problem);
  run.two_fit = shape.blocks_per_sm() > 1 &&
                shape.shared_bytes(config.stages) <= shared_bytes_available(device, 2);
  const double set_up = exposed_set_up(run);
  run.is_scattered = set_up > 0;
  run.merges_requests = true;

  const double multiply = sharing(run) * run.steps * multiply_step(run);
  const double load = load_time(run) + clipped_queue_time(run);
  return estimate_of(
      run, {.multiply = multiply,
            .load = load,
            .busy = with_stores(run, slowest({multiply, load}, fitted.loop_sharpness)),
            .launch = fitted.launch_cycles + decoding_delay(run, load) +
                      fitted.set_up_cycles * set_up + cluster_delay(run, load),
            // Prefetching keeps memory busy for much of the time between two kernels.
            .memory_idle = fitted.memory_idle_cycles + fitted.memory_idle_set_up_cycles * set_up +
                           decoding_backlog(run),
            .shared_read_bytes = shared_read_bytes(run)});
}

}  // namespace tegula::plan::hopper
