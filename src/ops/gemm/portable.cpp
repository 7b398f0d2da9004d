// The portable kernel's source and arguments.
#include <fmt/core.h>

#include "ops/gemm/head_start.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "plan/portable/family.hpp"

namespace tegula::ops {
namespace {

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::PortableShape shape = plan::portable::shape_of(config, problem);
  runtime::KernelSource source =
      gemm_source("Portable", shape.tile,
                  fmt::format(".warps_m = {}, .warps_n = {}, .stages = {}, .a_aligned = {}, "
                              ".b_aligned = {}, .blocks_per_sm = {}",
                              shape.warps_m, shape.warps_n, shape.stages, shape.a_aligned,
                              shape.b_aligned, shape.blocks_per_sm),
                  problem);
  if (std::get<plan::portable::Options>(config.options).block_scaled)
    source.text.insert(0, "#define TEGULA_BLOCK_SCALED_FP8\n");
  return source;
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  launch(kernel, call.main,
         kernels::PortableParams{product.a, product.b, product.problem.k, product.output,
                                 call.schedule, head_start(call)},
         call.fused());
}

constexpr Launcher portable_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::portable::Options::launcher() {
  return ops::portable_launcher;
}
