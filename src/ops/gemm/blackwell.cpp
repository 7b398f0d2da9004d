// The Blackwell kernel's source and arguments.
#include <fmt/core.h>

#include "ops/gemm/source.hpp"
#include "ops/gemm/tensor_maps.hpp"
#include "plan/blackwell/family.hpp"

namespace tegula::ops {
namespace {

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::BlackwellShape shape = plan::blackwell::shape_of(config, problem);
  return gemm_source("Blackwell", shape.tile,
                     fmt::format(".output = DataType::{}, .blocks = {}, .tma_store = {}",
                                 to_string(shape.output), shape.blocks, shape.tma_store),
                     problem);
}

uint64_t policy_of(const std::optional<access_property>& asked) {
  return static_cast<uint64_t>(asked.value_or(access_property()));
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const GemmOptions& options = call.args.options;
  const kernels::BlackwellShape shape = plan::blackwell::shape_of(call.config, product.problem);
  const kernels::GemmTile staged = shape.staged();
  const Coordinate box = {shape.staging().box_rows(), shape.staging().box_columns()};

  kernels::FusedParams fused = call.fused();
  if (product.problem.gated) fused.gate_map = operand_map(call, product.gate, staged.b_part());
  for (int i = 0; i < product.problem.saves(); ++i)
    fused.saved_maps[i] = output_map(call, product.epilogue.saved[i], box);

  const kernels::BlackwellParams params = {
      .a_map = operand_map(call, product.a, staged.a()),
      .b_map = operand_map(call, product.b, staged.b_part()),
      .d_map = output_map(call, product.output.d, box),
      .a = {.policy = policy_of(product.transposed ? options.b_policy : options.a_policy),
            .batch_step = product.a.batch_stride != 0 ? 1 : 0},
      .b = {.policy = policy_of(product.transposed ? options.a_policy : options.b_policy),
            .batch_step = product.b.batch_stride != 0 ? 1 : 0},
      .d_policy = policy_of(options.d_policy),
      .output = product.output,
      .schedule = call.schedule,
      .stages = call.config.stages};
  launch(kernel, call.main, params, fused);
}

constexpr Launcher blackwell_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::blackwell::Options::launcher() {
  return ops::blackwell_launcher;
}
