// An epilogue's reductions on the CPU. Each block keeps its own, and they meet in the blocks'
// order.
#pragma once

#include <vector>

#include "ops/epilogue/expression.hpp"
#include "ops/gemm/cpu_blocks.hpp"

namespace tegula::ops {

class BlockTotals {
 public:
  BlockTotals(const epilogue::Expression& expression, const CpuBlock& block);

  // `step` is one of the expression's.
  void add(const Step& step, const Position& at, double value);

  // After those of the blocks above it and to its left.
  void store() const;

 private:
  struct Total {
    const Step* step;
    Range lines;
    std::vector<double> values;  // for each entry and line
  };

  const CpuBlock* block_;
  std::vector<Total> totals_;
};

}  // namespace tegula::ops
