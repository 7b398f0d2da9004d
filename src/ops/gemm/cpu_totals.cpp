#include "ops/gemm/cpu_totals.hpp"

#include "ops/gemm/cpu_views.hpp"

namespace tegula::ops {

BlockTotals::BlockTotals(const epilogue::Expression& expression, const CpuBlock& block)
    : block_(&block) {
  for (const Step& step : expression.steps()) {
    if (!is_total(step.term)) continue;
    const Range lines = is_of_rows(step.term) ? block.rows : block.columns;
    const auto start = kernels::start_of_total<double>(takes_maximum(step.term));
    totals_.push_back({&step, lines, std::vector(block.entries.size() * lines.size(), start)});
  }
}

void BlockTotals::add(const Step& step, const Position& at, double value) {
  Total& total = *std::ranges::find(totals_, &step, &Total::step);
  const int64_t line = (is_of_rows(step.term) ? at.row : at.column) - total.lines.begin;
  double& own = total.values[(at.entry - block_->entries.begin) * total.lines.size() + line];
  own = kernels::joined(takes_maximum(step.term), own, value);
}

void BlockTotals::store() const {
  for (const auto& [step, lines, values] : totals_) {
    const bool continues = (is_of_rows(step->term) ? block_->columns : block_->rows).begin > 0;
    auto value = values.begin();
    for (int64_t entry = block_->entries.begin; entry < block_->entries.end; ++entry) {
      for (int64_t line = lines.begin; line < lines.end; ++line, ++value) {
        const Run one = {{entry, line, line}, 1};
        const bool is_maximum = takes_maximum(step->term);
        auto total = kernels::start_of_total<double>(is_maximum);
        if (continues) load_run(step->tensor, one, &total);
        total = kernels::joined(is_maximum, total, *value);
        store_run(writable(step->tensor), one, &total);
      }
    }
  }
}

}  // namespace tegula::ops
