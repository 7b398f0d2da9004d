// An epilogue without its values and addresses, which is all that a kernel is compiled for.
#pragma once

#include <string>
#include <vector>

#include <tegula/device/core/data_type.hpp>
#include <tegula/device/kernels/gemm/operations.hpp>

namespace tegula::plan {

struct FormulaStep {
  kernels::Term term;
  DataType type = DataType::f32;  // of the tensor that it reads, or of its side output
  // The slot of an earlier step that reads the same tensor, or -1. Each such step has a slot.
  int first_use = -1;

  bool operator==(const FormulaStep&) const = default;
};

// In postfix order. It is empty where there is no epilogue.
using Formula = std::vector<FormulaStep>;

// Gives spell(step, text of x, text of y) for the last step of a formula that has some.
template <class Spell>
std::string spelled(const Formula& formula, Spell spell) {
  return kernels::fold<std::string>(formula.data(), static_cast<int>(formula.size()), spell);
}

// Such as "gelu((acc + per_column:f16))". It is part of a tuning file's keys.
std::string to_string(const Formula& formula);

}  // namespace tegula::plan
