#include "ops/gemm/source.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "ops/epilogue/formula.hpp"

namespace tegula::ops {
namespace {

template <class Enum, class... Names>
const char* name_of(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

bool has_long_formula(const plan::Problem& problem) {
  constexpr int most_inlined = 200;  // instructions, about eight activations' worth
  constexpr int f64_factor = 4;      // its functions are series, and not single instructions
  const auto [instructions, row_loads, column_loads] = problem.epilogue_work();
  const int factor = problem.output == DataType::f64 ? f64_factor : 1;
  return (instructions + 2 * (row_loads + column_loads)) * factor > most_inlined;
}

std::string initializers(const plan::Formula& steps) {
  std::string text;
  for (const plan::FormulaStep& step : steps)
    text +=
        fmt::format("{{Term::{}, DataType::{}}}, ", facts_of(step.term).name, to_string(step.type));
  return text;
}

std::string epilogue_definition(const plan::Problem& problem) {
  const std::string formula =
      problem.epilogue.empty()
          ? "using Formula = void;"
          : fmt::format(
                "struct Formula : FormulaInputs<Element<DataType::{}>> {{\n"
                "  TEGULA_DEVICE Value operator()([[maybe_unused]] Value acc, [[maybe_unused]] "
                "Value gate_acc) {{\n    return {};\n  }}\n}};",
                to_string(problem.output), formula_source(problem));
  plan::Formula tensors;
  std::ranges::copy_if(problem.epilogue, std::back_inserter(tensors), kernels::reads_tensor,
                       &plan::FormulaStep::term);
  const std::string terms =
      fmt::format(", .tensor = {{{}}},\n    .sides = {}, .side = {{{}}}", initializers(tensors),
                  problem.sides().size(), initializers(problem.sides()));
  std::string inputs;
  if (const std::vector<int> slots = problem.input_slots(); !slots.empty())
    inputs = fmt::format(",\n    .inputs = {}, .input_slot = {{{}}}", slots.size(),
                         fmt::join(slots, ", "));
  const plan::EpilogueWork work = problem.epilogue_work();
  const bool loads = std::max(work.row_loads, work.column_loads) > problem.staged_terms();
  const bool is_scaled_in_loop = problem.scales_change_along_k();
  const kernels::Scaling scaling = is_scaled_in_loop ? kernels::Scaling{} : problem.scaling();
  return fmt::format(
      "{}\nconstexpr EpilogueShape finish = {{\n"
      "    .sum = DataType::{}, .output = DataType::{}, .reads_c = {}, .gated = {},\n"
      "    .scaling = {{ScaleSpan::{}, ScaleSpan::{}}}, .saves = {}, .has_long_formula = {},\n"
      "    .loads = {}{}}};\n"
      "using Finish = Epilogue<finish, Formula>;\n",
      formula, to_string(is_scaled_in_loop ? DataType::f32 : detail::sum_type(problem.input())),
      to_string(problem.output), problem.reads_c, problem.gated, plan::to_string(scaling.a),
      plan::to_string(scaling.b), problem.saves(), has_long_formula(problem), loads,
      terms + inputs);
}

std::string initializer(const kernels::OperandFormat& format) {
  return fmt::format(
      "{{DataType::{}, Multiplied::{}, ScaleSpan::{}, {}{}}}", to_string(format.stored),
      name_of(format.multiplied, "as_stored", "tf32", "tf32_pair"), plan::to_string(format.scales),
      format.scale_depth, format.packing ? ", " + ops::initializer(format.packing) : "");
}

std::string initializer(const kernels::GemmTile& tile) {
  return fmt::format(
      "{{.a_format = {},\n             .b_format = {},\n"
      "             .a_major = Major::{}, .b_major = Major::{}, .m = {}, .n = {}, .k = {},\n"
      "             .promotes = {}, .gated = {}, .grouping = Grouping::{}}}",
      initializer(tile.a_format), initializer(tile.b_format), tile.a_major == Major::k ? "k" : "mn",
      tile.b_major == Major::k ? "k" : "mn", tile.m, tile.n, tile.k, tile.promotes, tile.gated,
      name_of(tile.grouping, "none", "m", "k"));
}

}  // namespace

std::string initializer(const Packing& packing) {
  return fmt::format("{{WeightFormat::{}, {}, DataType::{}, {}, {}}}", to_string(packing.format),
                     packing.group_size, to_string(packing.scale_type), packing.has_zeros,
                     packing.has_modest_scales);
}

bool takes_fused_params(const plan::Problem& problem) {
  return !problem.epilogue.empty() || problem.scaling().any() ||
         problem.grouping != kernels::Grouping::none || problem.output == DataType::f64 ||
         problem.output == DataType::i32;
}

runtime::KernelSource kernel_source(std::string entry, std::string_view header,
                                    std::string_view body) {
  return {.text = fmt::format("#include <tegula/device/kernels/{}.hpp>\n\n"
                              "using namespace tegula;\n"
                              "using namespace tegula::kernels;\n\n{}",
                              header, body),
          .entry = std::move(entry)};
}

runtime::KernelSource kernel_source(const FinishingKernel& kernel, const plan::Problem& problem) {
  const bool is_fused = takes_fused_params(problem);
  return kernel_source(
      kernel.entry, "gemm/" + kernel.header,
      fmt::format("{}{}\nTEGULA_KERNEL({})\n{}(const TEGULA_GRID_CONSTANT {} params{}) {{\n"
                  "  const FusedParams* const fused = {};\n  {}\n}}\n",
                  epilogue_definition(problem), kernel.definitions, kernel.bounds, kernel.entry,
                  kernel.params_type,
                  is_fused ? ", const TEGULA_GRID_CONSTANT FusedParams second" : "",
                  is_fused ? "&second" : "nullptr", kernel.body));
}

runtime::KernelSource gemm_source(std::string_view family, const kernels::GemmTile& tile,
                                  std::string_view fields, const plan::Problem& problem) {
  std::string folder(family);
  folder.front() += 'a' - 'A';
  const std::string of_b =
      tile.is_packed() ? fmt::format("_{}", to_string(tile.b_format.packing.format)) : "";
  // Profilers show the entry's name.
  return kernel_source(
      {.entry = fmt::format("{}_gemm_{}{}_{}x{}x{}", folder, to_string(tile.input()), of_b, tile.m,
                            tile.n, tile.k),
       .header = folder + "/kernel",
       .definitions = fmt::format("constexpr {0}Shape shape = {{\n    .tile = {1},\n    {2}}};\n"
                                  "using Gemm = {0}Gemm<shape, Finish>;\n",
                                  family, initializer(tile), fields),
       .bounds = "Gemm::threads, Gemm::blocks_per_sm",
       .params_type = fmt::format("{}Params", family),
       .body = "Gemm(params, fused).run();"},
      problem);
}

}  // namespace tegula::ops
