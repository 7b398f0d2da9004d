// The Hopper kernel's source and arguments: tensor maps, cache policies and prefetching.
#include <fmt/core.h>

#include "ops/gemm/head_start.hpp"
#include "ops/gemm/source.hpp"
#include "ops/gemm/tensor_maps.hpp"
#include "plan/hopper/family.hpp"

namespace tegula::ops {
namespace {

namespace hopper = plan::hopper;

uint64_t policy_of(const std::optional<access_property>& asked, plan::Keep planned) {
  if (asked) return static_cast<uint64_t>(*asked);
  if (planned == plan::Keep::normal) return static_cast<uint64_t>(access_property());
  return static_cast<uint64_t>(planned == plan::Keep::briefly
                                   ? access_property(access_property::streaming{})
                                   : access_property(access_property::persisting{}));
}

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::HopperShape shape = hopper::shape_of(config, problem);
  return gemm_source(
      "Hopper", shape.tile,
      fmt::format(".output = DataType::{}, .consumers = {}, .ping_pong = {}, "
                  ".swapped = {}, .tma_store = {}, .flexible = {}, "
                  ".exchange = {{{}, {}, {}}}",
                  to_string(shape.output), shape.consumers, shape.ping_pong, shape.swapped,
                  shape.tma_store, shape.flexible, shape.exchange.inputs, shape.exchange.outputs,
                  shape.exchange.buffers),
      problem);
}

// The operands are aligned by now.
void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const plan::Problem& problem = product.problem;
  const plan::Config& config = call.config;
  const GemmOptions& options = call.args.options;
  const hopper::Options& own = hopper::options_of(config);
  const kernels::HopperShape shape = hopper::shape_of(config, problem);
  const kernels::GemmTile loaded = hopper::loaded_tile(config, problem);
  const Coordinate box = {hopper::stored_box_rows(config, problem), shape.staging().box_columns()};
  kernels::FusedParams fused = call.fused();
  const auto map_of_b = [&](const GlobalMatrix<const void>& matrix) {
    return loaded.is_packed() ? records_map(call, matrix, loaded)
                              : operand_map(call, matrix, loaded.b_part(), config.cluster.m);
  };
  if (problem.gated) fused.gate_map = map_of_b(product.gate);
  for (int i = 0; i < problem.saves(); ++i)
    fused.saved_maps[i] = output_map(call, product.epilogue.saved[i], box);

  const uint64_t a_policy =
      policy_of(product.transposed ? options.b_policy : options.a_policy, own.keep_a);
  const uint64_t b_policy =
      policy_of(product.transposed ? options.a_policy : options.b_policy, own.keep_b);
  const auto prefetch = [&](int steps) { return options.dependent_launch ? steps : 0; };
  // Decoding cannot catch up on a late first stage, and a short kernel has no time to.
  const bool can_wait = !loaded.is_packed() && operand_bytes(problem) > hopper::short_read_bytes;
  const double early_seconds = can_wait ? 1.1e-6 : EarlyReading().seconds;
  const Coordinate wave = plan::wave_shape(call.schedule);
  const kernels::HopperParams params = {
      .a_map = operand_map(call, product.a, loaded.a(), config.cluster.n),
      .b_map = map_of_b(product.b),
      .d_map = output_map(call, product.output.d, box),
      .a = {.policy = a_policy,
            .batch_step = product.a.batch_stride != 0 ? 1 : 0,
            .box_rows = loaded.a().panel_rows() / config.cluster.n,
            .prefetch_steps = prefetch(own.prefetch_a),
            .prefetch_turns = static_cast<uint32_t>(wave.column)},
      .b = {.policy = b_policy,
            .batch_step = product.b.batch_stride != 0 ? 1 : 0,
            .box_rows = loaded.b_part().panel_rows() / config.cluster.m,
            .prefetch_steps = prefetch(own.prefetch_b),
            .prefetch_turns = static_cast<uint32_t>(wave.row)},
      .d_policy = policy_of(options.d_policy, own.keep_d),
      .d_box_rows = box.row,
      .tile_rows = config.tile_m,
      .output = product.output,
      .schedule = call.schedule,
      .stages = config.stages,
      .loaded_bytes = loaded.loaded_bytes(),
      .early_launch = own.early_launch,
      .head_start = head_start(call, {a_policy, early_seconds}, {b_policy, early_seconds})};
  launch(kernel, call.main, params, fused);
}

constexpr Launcher hopper_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::hopper::Options::launcher() {
  return ops::hopper_launcher;
}
