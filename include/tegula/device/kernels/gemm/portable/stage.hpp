// One step's operands in the portable kernel's shared memory, and how they get there.
#pragma once

#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/kernels/gemm/portable/shape.hpp>
#include <tegula/device/pipeline/record_loader.hpp>
#include <tegula/device/pipeline/tile_copy.hpp>

namespace tegula::kernels {

template <PortableShape Shape>
class PortableStage {
  static constexpr GemmTile tile = Shape.tile;
  static constexpr GemmTile staged = Shape.staged(arch::is_amd);
  using Input = Element<tile.input()>;
  static constexpr int threads = Shape.warps() * arch::warp_size;

  // Layout is the operand's as in global memory.
  template <OperandLayout Layout, bool Aligned, Packing Kind = Packing{}>
  class OperandCopy {
   public:
    template <OperandLayout Staged>
    TEGULA_DEVICE void start(fragment::SharedOperand<Staged> target,
                             GlobalMatrix<const void> matrix, const Job& job, int line, int step) {
      int k = job.first_k + step * Layout.depth;
      if constexpr (tile.grouping == Grouping::k) {
        if constexpr (Aligned && Layout.major == Major::k) {
          // A group starts anywhere in a row, so these are rows that a repack has spread out.
          k += job.group.spread_k - job.first_k;
        } else {
          // With scales, the first step may start before the group does. It is then a short one.
          int& depth = Layout.major == Major::k ? matrix.columns : matrix.rows;
          depth = k + detail::min(+Layout.depth, job.group.end - k);
          k = detail::max(k, job.group.begin);
        }
      }
      if constexpr (Staged.major == Layout.major) {
        copy_.start(target, matrix, job.tile.batch, line, k);
      } else {
        pipeline::copy_transposed<Input, threads, Aligned>(target, matrix, job.tile.batch, line, k);
      }
    }

    TEGULA_DEVICE void finish() const { copy_.finish(); }

   private:
    detail::conditional<Kind.format != WeightFormat::none,
                        pipeline::RecordCopy<Input, threads, Kind, Layout.lines>,
                        pipeline::TileCopy<Input, threads, Aligned, Layout>>
        copy_;
  };

 public:
  fragment::SharedOperand<staged.a()> a;
  fragment::SharedOperand<staged.b_part()> b;
  fragment::SharedOperand<staged.b_part()> gate;

  TEGULA_DEVICE explicit PortableStage(uint32_t step) {
    constexpr int stage_bytes = staged.stage_bytes();
    constexpr int a_bytes = staged.a().bytes();
    constexpr int gate_offset = staged.gate_offset();
    a.start = arch::shared_memory() + step % Shape.stages * stage_bytes;
    b.start = a.start + a_bytes;
    gate.start = b.start + gate_offset;
  }

  // A TileCopy of all the operands. finish() does nothing if it was not started.
  class Copy {
   public:
    TEGULA_DEVICE void start(const PortableParams& params, const FusedParams* fused, const Job& job,
                             int step) {
      const PortableStage stage(step);
      a_.start(stage.a, params.a, job, job.tile.row, step);
      b_.start(stage.b, params.b, job, job.tile.column, step);
      if constexpr (tile.gated) gate_.start(stage.gate, fused->gate, job, job.tile.column, step);
    }

    TEGULA_DEVICE void finish() const {
      a_.finish();
      b_.finish();
      if constexpr (tile.gated) gate_.finish();
    }

   private:
    OperandCopy<tile.a(), Shape.a_aligned> a_;
    OperandCopy<tile.b_part(), Shape.b_aligned, tile.b_format.packing> b_;
    OperandCopy<tile.b_part(), Shape.b_aligned, tile.b_format.packing> gate_;
  };
};

}  // namespace tegula::kernels
