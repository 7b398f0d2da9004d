// wgmma from registers. It transposes no tf32 in shared memory, but it takes its rows from
// registers too, and lanes can gather those. They load one run of rows while the run before it is
// multiplied. If the columns are transposed too, the consumers first turn those in the stage.
#pragma once

#include <tegula/device/kernels/gemm/hopper/steps.hpp>

namespace tegula::kernels {

template <HopperShape Shape>
struct Steps<Shape, StepKind::from_registers> : Steps<Shape, StepKind::direct> {
  using Direct = Steps<Shape, StepKind::direct>;
  using Direct::accumulator, Direct::Direct;

  template <int Width, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, bool is_first) {
    if constexpr (Shape.swapped) {
      issue<Width>(b, k_major(a), !is_first);
    } else {
      issue<Width>(a, k_major(b), !is_first);
    }
    Direct::release_previous();
  }

 private:
  using Sum = SumsOf<Shape.tile>;
  static constexpr int slabs = AccumulatorOf<Shape>::slabs;
  static constexpr int instruction_depth = AccumulatorOf<Shape>::instruction_depth;

  template <class ColumnOperand>
  TEGULA_DEVICE static auto k_major(ColumnOperand columns) {
    if constexpr (ColumnOperand::is_transposed) {
      static_assert(!Shape.ping_pong);
      constexpr int threads = Shape.consumers * warpgroup_threads;
      const auto turned = columns.template transpose<threads>(arch::thread_index());
      arch::fence_async_proxy();
      arch::sync_named(HopperShape::all_consumers_barrier, threads);
      return turned;
    } else {
      return columns;
    }
  }

  template <int Width, class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue(RowOperand rows, ColumnOperand columns, bool accumulate) {
    constexpr int run = 2;
    constexpr int turns = RowOperand::depth / (run * instruction_depth) * slabs;
    static_assert(turns > 1, "The wait must end the last use of a turn's registers.");
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    TEGULA_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const int slab = turn % slabs;
      const int k = turn / slabs * run * instruction_depth;
      arch::wgmma_wait<1>();
      Vector<uint32_t, 4> blocks[run];
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        blocks[i] = rows.gather_block(accumulator.first_row + fragment::warp_row(),
                                      slab * wgmma_rows, k + i * instruction_depth);
      }
      arch::wgmma_fence();
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        arch::wgmma_from_registers(
            reinterpret_cast<Sum(&)[Width / 2]>(accumulator.sums[slab]), blocks[i],
            column_tile + ColumnOperand::offset(0, k + i * instruction_depth),
            accumulate || k + i > 0);
      }
      arch::wgmma_commit();
    }
  }
};

}  // namespace tegula::kernels
