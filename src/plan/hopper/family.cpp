#include "plan/hopper/family.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace tegula::plan::hopper {
namespace {

// The inputs of an epilogue get the shared memory that the stages leave, unless they would keep a
// second block off the SM.
ExchangeRing exchange_of(const kernels::HopperShape& shape, const Config& config,
                         const Problem& problem) {
  ExchangeRing ring = {problem.input_count(), 1 + problem.saves(), 0};
  // The configuration may be one that the rules are about to refuse.
  if (ring.inputs == 0 || shape.consumers < 1 || shape.staging().chunk_bytes() < 1) return {};
  constexpr int most = kernels::HopperShape::max_shared_bytes;
  constexpr int half = (most - kernels::HopperShape::barrier_bytes) / 2;
  const int used = shape.shared_bytes(config.stages);
  const bool two_fit = used <= half && (shape.blocks_per_sm() > 1 || config.blocks_per_sm > 1);
  const int room = ((two_fit ? half : most) - used) / shape.consumers + shape.staging().bytes();
  ring.buffers = std::clamp(room / (ring.width() * shape.staging().chunk_bytes()), 1,
                            std::max(shape.stored_chunks(), 1));
  return ring;
}

}  // namespace

const Family& Options::family() {
  static const auto& family = *new HopperFamily;
  return family;
}

std::vector<Word> HopperFamily::words(Config& config) const {
  Options& own = options_of(config);
  return words_of(config,
                  {{"consumers", &own.consumers},
                   {"ping_pong", &own.ping_pong},
                   {"swapped", &own.swapped},
                   {"flexible", &own.flexible},
                   {"transposing", &own.transposing}},
                  {{"prefetch_a", &own.prefetch_a},
                   {"prefetch_b", &own.prefetch_b},
                   {"keep_a", &own.keep_a},
                   {"keep_b", &own.keep_b},
                   {"keep_d", &own.keep_d},
                   {"early_launch", &own.early_launch}});
}

// wgmma transposes 16-bit types. Its rows may come from registers, so they may be transposed tf32.
Operands HopperFamily::operands(const Config& config, const Problem& problem) const {
  const kernels::Multiplied multiplied = problem.a_format.multiplied;
  const Options& own = options_of(config);
  const auto found = [&](const Operand& operand, bool gives_rows) {
    const bool is_readable =
        size_of(problem.input()) == 2 || (multiplied == kernels::Multiplied::tf32 &&
                                          (gives_rows || own.transposing) && operand.aligned);
    return is_readable ? operand : untransposed(operand);
  };
  return {found(problem.a, !own.swapped), found(problem.b, own.swapped), multiplied};
}

Resources HopperFamily::resources(const Config& config, const Problem& problem,
                                  const DeviceDescription& /*device*/) const {
  const kernels::HopperShape shape = shape_of(config, problem);
  return {.threads = shape.threads(),
          .shared_bytes = shape.shared_bytes(config.stages),
          .row_grain = shape.narrows() && config.cluster.m == 1 ? kernels::row_tile_grain
                                                                : config.tile_m * config.cluster.m};
}

double HopperFamily::handicap(const Config& config, const Problem& problem,
                              const DeviceDescription& device) const {
  // A flexible kernel takes longer to compile. Among many rows, padding is too slight to pay for
  // it.
  if (options_of(config).flexible) return problem.m < 2048 ? 1.01 : 1.03;
  // The timings are of spaced calls. Back to back, clusters with half-sized rings crowd onto the
  // SMs that the call before left free, and take up to a fifth longer.
  const kernels::HopperShape shape = shape_of(config, problem);
  const bool may_crowd = config.cluster.k > 1 && config.blocks_per_sm == 1 &&
                         shape.blocks_per_sm() > 1 && !problem.packing() &&
                         shape.shared_bytes(config.stages) <= shared_bytes_available(device, 2);
  return may_crowd ? 1.03 : 1;
}

std::string HopperFamily::pipeline(const Config& config, const Problem& problem,
                                   const DeviceDescription& device) const {
  const Options& own = options_of(config);
  const char* const preparing = problem.packing() ? "B decoded in registers -> "
                                : own.transposing ? "one operand transposed there -> "
                                                  : "";
  return fmt::format("TMA loads -> {} -> {}wgmma on {} warpgroup{}{}{} -> {} stores",
                     stages_text(config, problem, device), preparing, own.consumers,
                     own.consumers > 1 ? "s" : "", own.ping_pong ? " in turn" : "",
                     own.swapped ? ", A and B swapped" : "",
                     problem.d.aligned && config.cluster.k == 1 ? "TMA" : "ordinary");
}

kernels::HopperShape shape_of(const Config& config, const Problem& problem) {
  const Options& own = options_of(config);
  kernels::GemmTile tile = tile_of(config, problem);
  if (own.flexible) tile.m = detail::round_up(tile.m, kernels::row_tile_grain);
  kernels::HopperShape shape = {.tile = tile,
                                .output = problem.output,
                                .consumers = own.consumers,
                                .ping_pong = own.ping_pong,
                                .swapped = own.swapped,
                                .tma_store = problem.d.aligned,
                                .flexible = own.flexible};
  shape.exchange = exchange_of(shape, config, problem);
  return shape;
}

kernels::GemmTile loaded_tile(const Config& config, const Problem& problem) {
  kernels::GemmTile tile = tile_of(config, problem);
  const auto loaded = [](int lines, int extent, int sharers) {
    return detail::round_up(std::min(lines, extent), sharers);
  };
  if (tile.a_major == Major::k) tile.m = loaded(tile.m, problem.m, config.cluster.n);
  if (tile.b_major == Major::k && !tile.gated && !tile.is_packed())
    tile.n = loaded(tile.n, problem.n, config.cluster.m);
  return tile;
}

int stored_box_rows(const Config& config, const Problem& problem) {
  return std::gcd(shape_of(config, problem).staging().box_rows(), config.tile_m);
}

Coordinate HopperFamily::part_size(const Config& config, const Problem& problem) const {
  if (options_of(config).swapped) return {config.tile_m, wgmma_warp_rows};
  return {wgmma_warp_rows, tile_of(config, problem).d_columns()};
}

int loads_along_accumulator(const Config& config, const Problem& problem) {
  const EpilogueWork work = problem.epilogue_work();
  return (options_of(config).swapped ? work.row_loads : work.column_loads) - problem.staged_terms();
}

}  // namespace tegula::plan::hopper
