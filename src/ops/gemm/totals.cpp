#include "ops/gemm/totals.hpp"

#include <fmt/core.h>

#include "ops/gemm/source.hpp"

namespace tegula::ops {
namespace {

using kernels::TotalsParams;

template <class Void>
GlobalMatrix<Void> by_lines(GlobalMatrix<Void> matrix, kernels::Term term) {
  return is_of_rows(term) ? matrix : matrix.transposed();
}

// Calls visit(slot, term, its parts) for each total. The parts have a row for each line.
template <class Visit>
void for_each_total(const Call& call, Visit visit) {
  const plan::Problem& problem = call.product.problem;
  std::byte* next = call.workspace + call.layout.totals_offset();
  int slot = 0;
  for (const plan::FormulaStep& step : problem.sides()) {
    if (is_total(step.term)) {
      const plan::TotalParts parts = parts_of(step, call.config, problem);
      visit(slot, step.term,
            GlobalMatrix<void>{next, parts.lines, parts.count, 1, parts.lines,
                               parts.matrices > 1 ? int64_t{parts.lines} * parts.count : 0});
      next += parts.bytes;
    }
    ++slot;
  }
}

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& /*config*/) {
  return kernel_source("add_totals", "gemm/totals",
                       fmt::format("TEGULA_KERNEL(TotalsParams::threads, 1)\n"
                                   "add_totals(const TEGULA_GRID_CONSTANT TotalsParams params) {{\n"
                                   "  add_up_totals<{}>(params);\n}}\n",
                                   problem.output == DataType::f64 ? "double" : "float"));
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const bool cuts_rows = product.problem.grouping == kernels::Grouping::m;
  TotalsParams params = {.jobs = {},
                         .batch = cuts_rows ? 1 : product.problem.batch,
                         .row_tiles = product.groups.row_tiles};
  TotalsParams::Job* job = params.jobs;
  int lines = 0;
  for_each_total(call, [&](int slot, kernels::Term term, const GlobalMatrix<void>& parts) {
    *job++ = {.parts = parts,
              .totals = by_lines(product.epilogue.side[slot], term),
              .is_maximum = takes_maximum(term),
              .continues = (is_of_rows(term) ? product.origin.column : product.origin.row) > 0};
    lines = std::max(lines, parts.rows);
  });
  const int64_t pieces = int64_t{params.batch} * detail::ceil_div(lines, +params.lines_together);
  runtime::Launch how = call.helper(std::min<int64_t>(pieces, 1 << 20), params.threads);
  how.shared_bytes = params.threads * sizeof(double);
  launch(kernel, how, params);
}

}  // namespace

kernels::EpilogueParams writing_parts(const Call& call) {
  kernels::EpilogueParams params = call.product.epilogue;
  for_each_total(call, [&](int slot, kernels::Term term, const GlobalMatrix<void>& parts) {
    params.side[slot] = by_lines(parts, term);
    params.part_size = call.config.family().part_size(call.config, call.product.problem);
  });
  return params;
}

const Launcher totalling = {source, enqueue};

}  // namespace tegula::ops
