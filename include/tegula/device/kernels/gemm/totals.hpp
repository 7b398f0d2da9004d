// The second half of an epilogue's reductions: adds up the parts that the tiles have left, in an
// order that follows from their number alone.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/kernels/gemm/operations.hpp>
#include <tegula/device/kernels/gemm/row_tiles.hpp>

namespace tegula::kernels {

template <class T>
TEGULA_DEVICE void add_up(const TotalsParams& params, const TotalsParams::Job& job) {
  constexpr int together = TotalsParams::lines_together;
  constexpr int slices = TotalsParams::threads / together;
  const int thread = arch::thread_index();
  const int slice = thread / together;
  const arch::SharedAddress own = arch::shared_memory() + thread * sizeof(T);
  // Rows past the last group have no parts.
  const bool has_groups = params.row_tiles.count != nullptr;
  const int lines = has_groups ? end_of_groups(params.row_tiles) : job.parts.rows;
  const int64_t runs = detail::ceil_div(lines, together);
  for (int64_t piece = arch::block_index(); piece < runs * params.batch;
       piece += arch::block_count()) {
    const auto batch = static_cast<int>(piece / runs);
    const int line = static_cast<int>(piece % runs) * together + thread % together;
    T total = start_of_total<T>(job.is_maximum);
    for (int part = slice; line < lines && part < job.parts.columns; part += slices) {
      total = joined(job.is_maximum, total,
                     arch::load_global(job.parts.address<const T>(batch, line, part)));
    }
    arch::store_shared(own, total);
    arch::sync_block();
    if (slice == 0 && line < lines) {
      for (int other = 1; other < slices; ++other)
        total =
            joined(job.is_maximum, total, arch::load_shared<T>(own + other * together * sizeof(T)));
      T* const target = job.totals.address<T>(batch, line, 0);
      arch::store_global(
          target, job.continues ? joined(job.is_maximum, arch::load_global(target), total) : total);
    }
    arch::sync_block();
  }
}

template <class T>
TEGULA_DEVICE void add_up_totals(const TotalsParams& params) {
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  for (const TotalsParams::Job& job : params.jobs) {
    if (job.parts.rows > 0) add_up<T>(params, job);
  }
}

}  // namespace tegula::kernels
