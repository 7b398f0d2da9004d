#include "ops/gemm_source.hpp"

#include <array>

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

// The source leaves out the fields that have their defaults.
std::string flag(std::string_view name, bool is_set) {
  return is_set ? fmt::format(", .{} = true", name) : "";
}

std::string field(const kernels::Scaling& scaling) {
  return scaling.any() ? fmt::format(", .scaling = {{ScaleSpan::{}, ScaleSpan::{}}}",
                                     plan::to_string(scaling.a), plan::to_string(scaling.b))
                       : "";
}

bool has_long_formula(const plan::Problem& problem) {
  constexpr int most_inlined = 160;  // instructions, about six activations' worth
  constexpr int f64_factor = 4;      // its functions are series, and not single instructions
  const auto [instructions, row_loads, column_loads] = problem.epilogue_work;
  // The Hopper kernel, which has no f64, works out each output on its own.
  const int copies = problem.output == DataType::f64 ? f64_factor : 1 + problem.saves;
  return (instructions + 2 * (row_loads + column_loads)) * copies > most_inlined;
}

// Defines `Finish`, the kernel's Epilogue.
std::string epilogue_definition(const plan::Problem& problem) {
  const std::string formula = problem.epilogue.empty()
                                  ? "using Formula = void;"
                                  : fmt::format(
                                        "struct Formula : FormulaInputs<Element<DataType::{}>> {{\n"
                                        "  TEGULA_DEVICE Value operator()([[maybe_unused]] Value "
                                        "acc, [[maybe_unused]] Value gate_acc) {{\n"
                                        "    return {};\n  }}\n}};",
                                        to_string(problem.output), problem.epilogue);
  const bool is_promoted = problem.scales_change_along_k;
  return fmt::format(
      "{}\nconstexpr EpilogueShape finish = {{\n    .sum = DataType::{}, .output = "
      "DataType::{}{}{}{}, .saves = {}{}}};\n"
      "using Finish = Epilogue<finish, Formula>;\n",
      formula, to_string(is_promoted ? DataType::f32 : detail::sum_type(problem.input)),
      to_string(problem.output), flag("reads_c", problem.reads_c), flag("gated", problem.gated),
      is_promoted ? "" : field(problem.scaling), problem.saves,
      flag("has_long_formula", has_long_formula(problem)));
}

// What only some kernels take after their first parameter, and how they pass it on.
struct Fused {
  std::string_view parameter;
  std::string_view argument;
};

Fused fused_of(const plan::Problem& problem) {
  if (!takes_fused_params(problem)) return {};
  return {", const TEGULA_GRID_CONSTANT FusedParams fused", ", &fused"};
}

std::string fields(const kernels::GemmTile& tile) {
  const auto name = [](Major major) { return major == Major::k ? "Major::k" : "Major::mn"; };
  const char* const grouping = tile.grouping == kernels::Grouping::none ? ""
                               : tile.grouping == kernels::Grouping::m
                                   ? ", .grouping = Grouping::m"
                                   : ", .grouping = Grouping::k";
  return fmt::format(
      ".tile = {{.input = DataType::{}, .a_major = {}, .b_major = {}, .m = {}, .n = {}, .k = "
      "{}{}{}{}{}{}{}}}",
      to_string(tile.input), name(tile.a_major), name(tile.b_major), tile.m, tile.n, tile.k,
      flag("is_tf32", tile.is_tf32), flag("promotes", tile.promotes),
      flag("is_split", tile.is_split), flag("gated", tile.gated), field(tile.scaling), grouping);
}

std::string fields(const kernels::HopperShape& shape) {
  return fmt::format(
      "{},\n    .output = DataType::{}, .consumers = {}, .ping_pong = {}, .swapped = {}, "
      ".tma_store = {}{}",
      fields(shape.tile), to_string(shape.output), shape.consumers, shape.ping_pong, shape.swapped,
      shape.tma_store, flag("flexible", shape.flexible));
}

std::string fields(const kernels::PortableShape& shape) {
  return fmt::format(
      "{},\n    .warps_m = {}, .warps_n = {}, .stages = {}, .a_aligned = {}, .b_aligned = {}",
      fields(shape.tile), shape.warps_m, shape.warps_n, shape.stages, shape.a_aligned,
      shape.b_aligned);
}

}  // namespace

bool takes_fused_params(const plan::Problem& problem) {
  return !problem.epilogue.empty() || problem.scaling.any() ||
         problem.grouping != kernels::Grouping::none || problem.output == DataType::f64 ||
         problem.output == DataType::i32;
}

runtime::KernelSource gemm_source(const plan::Problem& problem, const plan::Config& config) {
  const bool hopper = config.family == plan::Family::hopper;
  const std::string header = hopper ? "hopper_gemm" : "portable_gemm";
  // Profilers show this name.
  const std::string entry = fmt::format(
      "{}_{}_{}x{}x{}", header, to_string(problem.input),
      hopper ? hopper_shape(config, problem).tile.m : config.tile_m, config.tile_n, config.tile_k);
  return source(
      entry, header,
      fmt::format(
          "{2}constexpr {0}Shape shape = {{\n    {1}}};\n"
          "using Gemm = {0}Gemm<shape, Finish>;\n\n"
          "TEGULA_KERNEL(Gemm::threads, Gemm::blocks_per_sm)\n"
          "{3}(const TEGULA_GRID_CONSTANT {0}Params params{4}) {{ Gemm(params{5}).run(); }}\n",
          hopper ? "Hopper" : "Portable",
          hopper ? fields(hopper_shape(config, problem)) : fields(portable_shape(config, problem)),
          epilogue_definition(problem), entry, fused_of(problem).parameter,
          fused_of(problem).argument));
}

runtime::KernelSource repack_source(const plan::Problem& problem, const plan::Config& config) {
  const auto mode = static_cast<size_t>(repack_mode(config, problem));
  return source(
      "repack_operands", "repack",
      fmt::format("TEGULA_KERNEL(repack_threads, 1)\n"
                  "repack_operands(const TEGULA_GRID_CONSTANT RepackParams params) {{\n"
                  "  repack<tegula::uint{}_t, RepackMode::{}>(params);\n}}\n",
                  8 * size_of(problem.input), std::array{"copy", "split", "spread"}.at(mode)));
}

runtime::KernelSource row_tiles_source() {
  return source("cut_groups", "row_tiles",
                "TEGULA_KERNEL(arch::warp_size, 1)\n"
                "cut_groups(const GroupParams groups, int height, int grain) {\n"
                "  list_row_tiles(groups, height, grain);\n}\n");
}

runtime::KernelSource fix_up_source(const plan::Problem& problem) {
  return source(
      "add_partial_sums", "partial_sums",
      fmt::format("{0}TEGULA_KERNEL(fix_up_threads, 1)\n"
                  "add_partial_sums(const TEGULA_GRID_CONSTANT FixUpParams params{1}) {{\n"
                  "  fix_up<Finish>(params{2});\n}}\n",
                  epilogue_definition(problem), fused_of(problem).parameter,
                  fused_of(problem).argument));
}

std::vector<runtime::KernelSource> kernel_sources(const plan::Problem& problem,
                                                  const plan::Config& config) {
  std::vector sources = {gemm_source(problem, config)};
  if (config.repack) sources.push_back(repack_source(problem, config));
  if (problem.grouping == kernels::Grouping::m) sources.push_back(row_tiles_source());
  if (config.stream > 1) sources.push_back(fix_up_source(problem));
  return sources;
}

}  // namespace tegula::ops
