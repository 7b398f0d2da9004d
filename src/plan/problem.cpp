#include "plan/problem.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

namespace tegula::plan {
namespace {

// `k_major` is what that order is called for this operand.
std::string to_string(const Operand& operand, const char* k_major, const char* mn_major) {
  const char* contiguous = operand.order == Order::k_major ? k_major : mn_major;
  std::string text = operand.order == Order::strided ? "strided" : contiguous;
  if (!operand.aligned) text += ",unaligned";
  if (operand.pitch_alignment != Operand{}.pitch_alignment)
    text += fmt::format(",pitch%{}", operand.pitch_alignment);
  if (operand.broadcast) text += ",broadcast";
  return text;
}

}  // namespace

double Problem::b_share() const {
  using detail::RecordLayout;
  if (!packing()) return 1;
  return 1.0 * RecordLayout{packing()}.bytes() /
         (RecordLayout::lines * RecordLayout::depth * size_of(input()));
}

int Problem::saves() const {
  return static_cast<int>(std::ranges::count(epilogue, kernels::Term::save, &FormulaStep::term));
}

Formula Problem::sides() const {
  Formula sides;
  std::ranges::copy_if(epilogue, std::back_inserter(sides), kernels::is_side, &FormulaStep::term);
  return sides;
}

std::vector<int> Problem::input_slots() const {
  std::vector<int> slots(reads_c ? 1 : 0, -1);
  int slot = 0;
  for (const FormulaStep& step : epilogue) {
    if (step.term == kernels::Term::matrix && step.type == output && step.first_use < 0 &&
        slots.size() < kernels::EpilogueParams::max_inputs)
      slots.push_back(slot);
    slot += reads_tensor(step.term) ? 1 : 0;
  }
  return slots;
}

int Problem::bytes_per_output() const {
  using enum kernels::Term;
  int bytes = size_of(output) * (1 + saves() + (reads_c ? 1 : 0));
  for (const FormulaStep& step : epilogue) {
    if ((step.term == matrix && step.first_use < 0) || step.term == save_as)
      bytes += size_of(step.type);
  }
  return bytes;
}

bool Problem::has_totals() const {
  return std::ranges::any_of(epilogue, kernels::is_total, &FormulaStep::term);
}

EpilogueWork Problem::epilogue_work() const {
  using enum kernels::Term;
  const auto loads = [&](kernels::ScaleSpan span) {
    return !scales_change_along_k() && span > kernels::ScaleSpan::all ? 1 : 0;
  };
  EpilogueWork work = {0, loads(a_format.scales), loads(b_format.scales)};
  for (const FormulaStep& step : epilogue) {
    if (step.first_use >= 0) continue;
    work.instructions += facts_of(step.term).instructions;
    if (step.term == per_row || step.term == matrix) ++work.row_loads;
    if (step.term == per_column || step.term == matrix) ++work.column_loads;
  }
  return work;
}

const char* to_string(kernels::ScaleSpan span) {
  return std::array{"none", "all", "line", "block"}.at(static_cast<size_t>(span));
}

// Tuning files are keyed by this text, so it must not change for a problem that can be stated
// today.
std::string to_string(const Problem& problem) {
  std::string text =
      fmt::format("{}x{}x{}x{} {} a={} b={} -> {} d={}", problem.batch, problem.m, problem.n,
                  problem.k, tegula::to_string(problem.input()), to_string(problem.a, "row", "col"),
                  to_string(problem.b, "col", "row"), tegula::to_string(problem.output),
                  to_string(problem.d, "row", "col"));
  if (problem.mixes_types())
    text += fmt::format(" b_type={}", tegula::to_string(problem.b_format.stored));
  if (const Packing& packing = problem.packing()) {
    text += fmt::format(" weights={},{}/{}{}", tegula::to_string(packing.format),
                        tegula::to_string(packing.scale_type), packing.group_size,
                        packing.has_zeros ? ",zeros" : "");
    if (packing.has_modest_scales) text += ",modest";
  }
  if (problem.gathers_a) text += " a_rows";
  if (problem.reads_c) text += " +c";
  if (problem.a_format.multiplied == kernels::Multiplied::tf32) text += " tf32";
  if (problem.a_format.multiplied == kernels::Multiplied::tf32_pair) text += " tf32x3";
  if (problem.fast_accumulation) text += " fast_accumulation";
  if (problem.gated) text += " gated";
  if (problem.scaling().any()) {
    text +=
        fmt::format(" scales={},{}{}", to_string(problem.scaling().a),
                    to_string(problem.scaling().b), problem.scales_change_along_k() ? ",k" : "");
  }
  if (problem.grouping != kernels::Grouping::none)
    text += problem.grouping == kernels::Grouping::m ? " groups=m" : " groups=k";
  if (problem.fixed_split != 0) text += fmt::format(" batch_invariant={}", problem.fixed_split);
  if (problem.max_sms != 0) text += fmt::format(" max_sms={}", problem.max_sms);
  if (problem.tile != TileShape{})
    text += fmt::format(" tile={}x{}", problem.tile.m, problem.tile.n);
  if (!problem.epilogue.empty()) text += " epilogue=" + to_string(problem.epilogue);
  return text;
}

}  // namespace tegula::plan
