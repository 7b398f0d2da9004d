#include "ops/gemm_source.hpp"

#include <fmt/core.h>

#include "plan/geometry.hpp"

namespace tegula::ops {
namespace {

runtime::KernelSource source(std::string entry, std::string_view header, std::string_view body) {
  return {.text = fmt::format("#include <tegula/device/kernels/{}.hpp>\n\n"
                              "using namespace tegula;\n"
                              "using namespace tegula::kernels;\n\n{}",
                              header, body),
          .entry = std::move(entry)};
}

// Defines `Finish`, the kernel's Epilogue.
std::string epilogue_definition(const plan::Problem& problem) {
  const std::string output = fmt::format("Element<DataType::{}>", to_string(problem.output));
  const std::string formula = problem.epilogue.empty()
                                  ? "using Formula = void;"
                                  : fmt::format(
                                        "struct Formula : FormulaInputs<{}> {{\n"
                                        "  TEGULA_DEVICE Value operator()([[maybe_unused]] Value "
                                        "acc) const {{ return {}; }}\n}};",
                                        output, problem.epilogue);
  return fmt::format("{}\nusing Finish = Epilogue<{}, {}, Element<DataType::{}>, Formula>;\n",
                     formula, output, problem.reads_c, to_string(detail::sum_type(problem.input)));
}

// What only some kernels take after their first parameter, and how they pass it on.
struct Extra {
  std::string_view parameter;
  std::string_view argument;
};

Extra extra_of(const plan::Problem& problem) {
  if (problem.epilogue.empty() && problem.output != DataType::f64 &&
      problem.output != DataType::i32)
    return {"", "nullptr"};
  return {", const TEGULA_GRID_CONSTANT EpilogueParams extra", "&extra"};
}

std::string fields(const kernels::GemmTile& tile) {
  const auto name = [](Major major) { return major == Major::k ? "Major::k" : "Major::mn"; };
  return fmt::format(
      ".tile = {{.input = DataType::{}, .a_major = {}, .b_major = {}, .m = {}, .n = {}, .k = "
      "{}{}{}}}",
      to_string(tile.input), name(tile.a_major), name(tile.b_major), tile.m, tile.n, tile.k,
      tile.is_tf32 ? ", .is_tf32 = true" : "", tile.promotes ? ", .promotes = true" : "");
}

std::string fields(const kernels::HopperShape& shape) {
  return fmt::format(
      "{},\n    .output = DataType::{}, .consumers = {}, .ping_pong = {}, .swapped = {}, "
      ".tma_store = {}",
      fields(shape.tile), to_string(shape.output), shape.consumers, shape.ping_pong, shape.swapped,
      shape.tma_store);
}

std::string fields(const kernels::PortableShape& shape) {
  return fmt::format(
      "{},\n    .warps_m = {}, .warps_n = {}, .stages = {}, .a_aligned = {}, .b_aligned = {}",
      fields(shape.tile), shape.warps_m, shape.warps_n, shape.stages, shape.a_aligned,
      shape.b_aligned);
}

}  // namespace

runtime::KernelSource gemm_source(const plan::Problem& problem, const plan::Config& config) {
  const bool hopper = config.family == plan::Family::hopper;
  const std::string header = hopper ? "hopper_gemm" : "portable_gemm";
  // Profilers show this name.
  const std::string entry = fmt::format("{}_{}_{}x{}x{}", header, to_string(problem.input),
                                        config.tile_m, config.tile_n, config.tile_k);
  return source(
      entry, header,
      fmt::format(
          "{2}constexpr {0}Shape shape = {{\n    {1}}};\n"
          "using Gemm = {0}Gemm<shape, Finish>;\n\n"
          "TEGULA_KERNEL(Gemm::threads, Gemm::blocks_per_sm)\n"
          "{3}(const TEGULA_GRID_CONSTANT {0}Params params{4}) {{ Gemm(params).run({5}); }}\n",
          hopper ? "Hopper" : "Portable",
          hopper ? fields(hopper_shape(config, problem)) : fields(portable_shape(config, problem)),
          epilogue_definition(problem), entry, extra_of(problem).parameter,
          extra_of(problem).argument));
}

runtime::KernelSource repack_source(const plan::Problem& problem) {
  return source("repack_operands", "repack",
                fmt::format("TEGULA_KERNEL(repack_threads, 1)\n"
                            "repack_operands(const TEGULA_GRID_CONSTANT RepackParams params) {{\n"
                            "  repack<tegula::uint{}_t>(params);\n}}\n",
                            8 * size_of(problem.input)));
}

runtime::KernelSource fix_up_source(const plan::Problem& problem) {
  return source(
      "add_partial_sums", "partial_sums",
      fmt::format("{0}TEGULA_KERNEL(fix_up_threads, 1)\n"
                  "add_partial_sums(const TEGULA_GRID_CONSTANT FixUpParams params{1}) {{\n"
                  "  fix_up<Finish>(params, {2});\n}}\n",
                  epilogue_definition(problem), extra_of(problem).parameter,
                  extra_of(problem).argument));
}

std::vector<runtime::KernelSource> kernel_sources(const plan::Problem& problem,
                                                  const plan::Config& config) {
  std::vector sources = {gemm_source(problem, config)};
  if (config.repack) sources.push_back(repack_source(problem));
  if (config.stream > 1) sources.push_back(fix_up_source(problem));
  return sources;
}

}  // namespace tegula::ops
