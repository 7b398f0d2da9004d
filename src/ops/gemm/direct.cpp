// The direct kernel's source and arguments.
#include <fmt/core.h>

#include "ops/gemm/head_start.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "plan/direct/family.hpp"

namespace tegula::ops {
namespace {

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::DirectShape shape = plan::direct::shape_of(config, problem);
  return gemm_source("Direct", shape.tile,
                     fmt::format(".matrix_is_a = {}, .vectors = {}, .slices = {}, .width = {}, "
                                 ".has_wide_vectors = {}",
                                 shape.matrix_is_a, shape.vectors, shape.slices, shape.width,
                                 shape.has_wide_vectors),
                     problem);
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const plan::Problem& problem = product.problem;
  kernels::DirectParams params = {.matrix = lines_of(product.a, problem.a),
                                  .vectors = lines_of(product.b, problem.b),
                                  .schedule = call.schedule,
                                  .output = product.output,
                                  .head_start = head_start(call)};
  if (!plan::direct::Sides(problem).matrix_is_a) std::swap(params.matrix, params.vectors);
  launch(kernel, call.main, params, call.fused());
}

constexpr Launcher direct_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::direct::Options::launcher() {
  return ops::direct_launcher;
}
