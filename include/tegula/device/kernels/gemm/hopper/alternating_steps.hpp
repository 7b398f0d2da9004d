// Promoting steps for a lone consumer, whose waits no other would fill. The tensor cores sum the
// runs of K into two sets of registers in turn, and each is promoted while the next is multiplied.
#pragma once

#include <tegula/device/kernels/gemm/hopper/steps.hpp>

namespace tegula::kernels {

template <HopperShape Shape>
struct Steps<Shape, StepKind::alternating> {
  TEGULA_DEVICE Steps(AccumulatorOf<Shape>& accumulator, pipeline::RingReader& reader,
                      const FusedParams* /*fused*/, const Job& /*job*/)
      : accumulator_(accumulator), reader_(reader) {
    accumulator.clear();
  }

  TEGULA_DEVICE void begin_step() {}

  template <int Width, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, bool /*is_first*/) {
    if constexpr (Shape.swapped) {
      issue(b, a);
    } else {
      issue(a, b);
    }
  }

  TEGULA_DEVICE void finish() {
    arch::wgmma_wait<0>();
    reader_.release_last();
    promote(parts_[1]);
  }

 private:
  using T = InputOf<Shape.tile, Shape.swapped>;
  using Part = float[AccumulatorOf<Shape>::count];

  template <class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue(RowOperand rows, ColumnOperand columns) {
    const arch::MatrixDescriptor row_tile = rows.descriptor(0);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    TEGULA_UNROLL
    for (int run = 0; run < RowOperand::depth / swizzle_bytes; ++run) {
      const int first_k = run * swizzle_bytes;
      // ptxas would serialise the wgmmas if the last step's were ended by a count.
      if (run == 0) arch::wgmma_wait<0>();
      arch::wgmma_fence();
      TEGULA_UNROLL
      for (int k = first_k; k < first_k + swizzle_bytes;
           k += AccumulatorOf<Shape>::instruction_depth) {
        arch::wgmma<T, false, false>(parts_[run % 2], row_tile + RowOperand::offset(0, k),
                                     column_tile + ColumnOperand::offset(0, k), k > first_k);
      }
      arch::wgmma_commit();
      if (run == 0) {
        reader_.release_previous();
      } else {
        arch::wgmma_wait<1>();
      }
      promote(parts_[1 - run % 2]);
    }
  }

  TEGULA_DEVICE void promote(Part& part) {
    arch::wgmma_collect(part);
    TEGULA_UNROLL
    for (int i = 0; i < AccumulatorOf<Shape>::count; ++i) accumulator_.sums[0][i] += part[i];
  }

  AccumulatorOf<Shape>& accumulator_;
  pipeline::RingReader& reader_;
  Part parts_[2] = {};
};

}  // namespace tegula::kernels
