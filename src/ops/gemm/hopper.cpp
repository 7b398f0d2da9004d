// The Hopper kernel's source and arguments: tensor maps, cache policies and prefetching.
#include <algorithm>

#include <fmt/core.h>

#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "plan/hopper/family.hpp"

namespace tegula::ops {
namespace {

namespace hopper = plan::hopper;

template <class Void>
TensorMapArgs tensor_map_of(const GlobalMatrix<Void>& matrix, int batch, DataType type,
                            Coordinate box) {
  using Swizzle = TensorMapArgs::Swizzle;
  const uint64_t bytes = size_of(type);
  const uint64_t row_bytes = matrix.row_stride * bytes;
  const uint64_t box_bytes = box.column * bytes;
  const bool is_batched = matrix.batch_stride != 0;
  // It is never used, but cuda.h wants each stride to span the dimension before it.
  const uint64_t lone_stride =
      std::min(row_bytes * matrix.rows, (uint64_t{1} << 40) - vector_bytes);
  return {.type = bytes == 1   ? TensorMapArgs::Type::u8
                  : bytes == 2 ? TensorMapArgs::Type::u16
                               : TensorMapArgs::Type::u32,
          .rank = 3,
          .address = matrix.data,
          .dims = {static_cast<uint64_t>(matrix.columns), static_cast<uint64_t>(matrix.rows),
                   static_cast<uint64_t>(is_batched ? batch : 1)},
          .strides = {row_bytes, is_batched ? matrix.batch_stride * bytes : lone_stride},
          .box = {static_cast<uint32_t>(box.column), static_cast<uint32_t>(box.row), 1},
          .swizzle = box_bytes == 128  ? Swizzle::bytes128
                     : box_bytes == 64 ? Swizzle::bytes64
                     : box_bytes == 32 ? Swizzle::bytes32
                                       : Swizzle::none,
          // At 256 bytes, about half as much again crosses between the halves of L2.
          .l2_promotion = TensorMapArgs::L2Promotion::bytes128};
}

// Turns the map of one matrix into what pipeline::ragged_box() expects.
TensorMapArgs ragged(TensorMapArgs map) {
  constexpr uint64_t rows = ragged_rows;
  constexpr uint64_t period = UINT64_MAX / rows + 1;
  const uint64_t pitch = map.strides[0];
  map.rank = 4;
  map.dims = {map.dims[0], rows, map.dims[1] + 1, rows + 1};
  map.strides = {pitch, pitch, period - pitch % period};
  map.box[3] = 1;
  return map;
}

uint64_t policy_of(const std::optional<access_property>& asked, plan::Keep planned) {
  if (asked) return static_cast<uint64_t>(*asked);
  if (planned == plan::Keep::normal) return static_cast<uint64_t>(access_property());
  return static_cast<uint64_t>(planned == plan::Keep::briefly
                                   ? access_property(access_property::streaming{})
                                   : access_property(access_property::persisting{}));
}

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::HopperShape shape = hopper::shape_of(config, problem);
  return gemm_source("Hopper", shape.tile,
                     fmt::format(".output = DataType::{}, .consumers = {}, .ping_pong = {}, "
                                 ".swapped = {}, .tma_store = {}, .flexible = {}",
                                 to_string(shape.output), shape.consumers, shape.ping_pong,
                                 shape.swapped, shape.tma_store, shape.flexible),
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
  const auto operand_map = [&](const GlobalMatrix<const void>& matrix, const OperandLayout& layout,
                               int sharers) {
    TensorMapArgs map = tensor_map_of(matrix, problem.batch, problem.input(),
                                      {layout.panel_rows() / sharers, layout.panel_columns()});
    // TMA then rounds to nearest as it loads. The tensor cores would cut the low bits off.
    if (problem.a_format.multiplied == kernels::Multiplied::tf32)
      map.type = TensorMapArgs::Type::tf32;
    const bool is_ragged = problem.grouping == kernels::Grouping::k && layout.major == Major::mn;
    return call.backend.encode(is_ragged ? ragged(map) : map);
  };
  const int box_rows = hopper::stored_box_rows(config, problem);
  const auto output_map = [&](const GlobalMatrix<void>& matrix) {
    if (!shape.tma_store) return EncodedTensorMap{};
    const Coordinate box = {box_rows, shape.staging().box_columns()};
    const TensorMapArgs map = tensor_map_of(matrix, problem.batch, problem.output, box);
    return call.backend.encode(problem.grouping == kernels::Grouping::m ? ragged(map) : map);
  };
  kernels::FusedParams fused = call.fused();
  if (problem.gated) fused.gate_map = operand_map(product.gate, loaded.b_part(), config.cluster.m);
  for (int i = 0; i < problem.saves(); ++i)
    fused.saved_maps[i] = output_map(product.epilogue.saved[i]);

  const auto& a_policy = product.transposed ? options.b_policy : options.a_policy;
  const auto& b_policy = product.transposed ? options.a_policy : options.b_policy;
  const auto prefetch = [&](int steps) { return options.dependent_launch ? steps : 0; };
  const Coordinate wave = plan::wave_shape(call.schedule);
  const kernels::HopperParams params = {
      .a_map = operand_map(product.a, loaded.a(), config.cluster.n),
      .b_map = operand_map(product.b, loaded.b_part(), config.cluster.m),
      .d_map = output_map(product.output.d),
      .a = {.policy = policy_of(a_policy, own.keep_a),
            .batch_step = product.a.batch_stride != 0 ? 1 : 0,
            .box_rows = loaded.a().panel_rows() / config.cluster.n,
            .prefetch_steps = prefetch(own.prefetch_a),
            .prefetch_turns = static_cast<uint32_t>(wave.column)},
      .b = {.policy = policy_of(b_policy, own.keep_b),
            .batch_step = product.b.batch_stride != 0 ? 1 : 0,
            .box_rows = loaded.b_part().panel_rows() / config.cluster.m,
            .prefetch_steps = prefetch(own.prefetch_b),
            .prefetch_turns = static_cast<uint32_t>(wave.row)},
      .d_policy = policy_of(options.d_policy, own.keep_d),
      .d_box_rows = box_rows,
      .tile_rows = config.tile_m,
      .output = product.output,
      .schedule = call.schedule,
      .stages = config.stages,
      .loaded_bytes = loaded.stage_bytes(),
      .early_launch = own.early_launch};
  launch(kernel, call.main, params, fused);
}

constexpr Launcher hopper_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::hopper::Options::launcher() {
  return ops::hopper_launcher;
}
