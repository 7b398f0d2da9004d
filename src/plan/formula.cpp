#include "plan/formula.hpp"

#include <fmt/core.h>

#include <tegula/types.hpp>

namespace tegula::plan {

std::string to_string(const Formula& formula) {
  return spelled(formula, [](const FormulaStep& step, const std::string& x, const std::string& y) {
    const auto [name, symbol, arity, instructions] = facts_of(step.term);
    if (reads_tensor(step.term)) return fmt::format("{}:{}", name, tegula::to_string(step.type));
    if (is_side(step.term)) return fmt::format("{}:{}({})", name, tegula::to_string(step.type), x);
    if (arity == 0) return std::string(name);
    if (*symbol == '\0') return fmt::format("{}({}{})", name, x, arity == 1 ? "" : ", " + y);
    return arity == 1 ? fmt::format("({}{})", symbol, x) : fmt::format("({} {} {})", x, symbol, y);
  });
}

}  // namespace tegula::plan
