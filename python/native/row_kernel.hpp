// One of the package's small kernels, as _row_kernels.py loads it.
#pragma once

#include <tuple>

#include <tegula/program.hpp>

namespace tegula::python {

// The kernel, its threads, and the elements in a run.
using RowKernel = std::tuple<const Kernel*, uint32_t, int64_t>;

// Gives a block to each of the `rows`, which are contiguous.
template <class... Others>
void launch_rows(const RowKernel& loaded, Stream stream, const ConstMatrix& rows,
                 const Others&... others) {
  const auto& [kernel, threads, run] = loaded;
  kernel->launch({.grid = {static_cast<uint32_t>(rows.rows)}, .block = {threads}, .stream = stream},
                 rows.data, others..., rows.columns / run);
}

}  // namespace tegula::python
