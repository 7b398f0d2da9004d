// How a job's operands get into the portable kernel's stages, one step after another.
#pragma once

#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/kernels/gemm/portable/stage.hpp>
#include <tegula/device/pipeline/copy_cursor.hpp>
#include <tegula/device/pipeline/record_loader.hpp>
#include <tegula/device/pipeline/tile_copy.hpp>

namespace tegula::kernels {

// Of A, or else of B or the gate.
template <PortableShape Shape, bool IsA>
class PortableOperand {
  static constexpr GemmTile tile = Shape.tile;
  static constexpr OperandLayout layout = IsA ? tile.a() : tile.b_part();
  static constexpr OperandLayout staged =
      IsA ? PortableStage<Shape>::staged.a() : PortableStage<Shape>::staged.b_part();
  static constexpr bool is_aligned = IsA ? Shape.a_aligned : Shape.b_aligned;
  static constexpr bool is_packed = !IsA && tile.is_packed();
  static constexpr int threads = Shape.warps() * arch::warp_size;
  using Input = Element<tile.input()>;
  using Target = fragment::SharedOperand<staged>;
  using Cursor = pipeline::CopyCursor<Input, threads, is_aligned, layout.major, staged>;

 public:
  // The others work out each step's place anew.
  static constexpr bool keeps_cursor =
      Cursor::is_possible && !is_packed && tile.grouping != Grouping::k && !Shape.is_tight();

  // What waits in registers between start() and its finish().
  using Copy =
      detail::conditional<is_packed,
                          pipeline::RecordCopy<Input, threads, tile.b_format.packing, layout.lines>,
                          pipeline::TileCopy<Input, threads, is_aligned, layout>>;

  TEGULA_DEVICE PortableOperand(Target first, const GlobalMatrix<const void>& matrix,
                                const Job& job)
      : first_(first),
        matrix_(matrix),
        job_(job),
        cursor_(first, matrix, job.tile.batch, line(), job.first_k) {}

  TEGULA_DEVICE bool is_regular() const { return Cursor::is_regular(matrix_, line()); }

  TEGULA_DEVICE void copy_whole(int step) {
    cursor_.copy_whole(PortableStage<Shape>::offset_of(step), matrix_);
  }

  TEGULA_DEVICE void start(Copy& copy, int step) {
    const uint32_t offset = PortableStage<Shape>::offset_of(step);
    int k = job_.first_k + step * tile.k;
    GlobalMatrix<const void> matrix = matrix_;
    if constexpr (tile.grouping == Grouping::k) keep_to_group(matrix, k);
    if constexpr (keeps_cursor) {
      cursor_.copy_any(offset, matrix, k);
    } else if constexpr (Cursor::is_possible && !Cursor::moves_vectors) {
      Cursor(first_, matrix, job_.tile.batch, line(), k).copy_any(offset, matrix, k);
    } else {
      copy.start(Target{first_.start + offset}, matrix, job_.tile.batch, line(), k);
    }
  }

 private:
  TEGULA_DEVICE int line() const { return IsA ? job_.tile.row : job_.tile.column; }

  TEGULA_DEVICE void keep_to_group(GlobalMatrix<const void>& matrix, int& k) const {
    if constexpr (is_aligned && layout.major == Major::k) {
      // A group starts anywhere in a row, so these are rows that a repack has spread out.
      k += job_.group.spread_k - job_.first_k;
    } else {
      // With scales, the first step may start before the group does. It is then a short one.
      int& depth = layout.major == Major::k ? matrix.columns : matrix.rows;
      depth = k + detail::min(+tile.k, job_.group.end - k);
      k = detail::max(k, job_.group.begin);
    }
  }

  Target first_;
  const GlobalMatrix<const void>& matrix_;
  const Job& job_;
  Cursor cursor_;
};

template <PortableShape Shape>
class PortableLoader {
  static constexpr GemmTile tile = Shape.tile;
  using A = PortableOperand<Shape, true>;
  using B = PortableOperand<Shape, false>;

 public:
  static constexpr bool keeps_cursors = A::keeps_cursor && B::keeps_cursor;

  // finish() does nothing if it was not started.
  struct Copy {
    typename A::Copy a;
    typename B::Copy b;
    typename B::Copy gate;

    TEGULA_DEVICE void finish() const {
      a.finish();
      b.finish();
      if constexpr (tile.gated) gate.finish();
    }
  };

  TEGULA_DEVICE PortableLoader(const PortableParams& params, const FusedParams* fused,
                               const Job& job)
      : a_(PortableStage<Shape>(0).a, params.a, job),
        b_(PortableStage<Shape>(0).b, params.b, job),
        gate_(PortableStage<Shape>(0).gate, tile.gated ? fused->gate : params.b, job) {
    if (keeps_cursors && a_.is_regular() && b_.is_regular() && gate_.is_regular())
      whole_steps_ = detail::min(job.steps, params.depth / tile.k - job.work.first_step);
  }

  // Whether the step can take the quick way, by copy_whole().
  TEGULA_DEVICE bool is_whole(int step) const { return keeps_cursors && step < whole_steps_; }

  TEGULA_DEVICE void copy_whole(int step) {
    if constexpr (keeps_cursors) {
      a_.copy_whole(step);
      b_.copy_whole(step);
      if constexpr (tile.gated) gate_.copy_whole(step);
    }
  }

  TEGULA_DEVICE void start(Copy& copy, int step) {
    a_.start(copy.a, step);
    b_.start(copy.b, step);
    if constexpr (tile.gated) gate_.start(copy.gate, step);
  }

 private:
  A a_;
  B b_;
  B gate_;
  int whole_steps_ = 0;
};

}  // namespace tegula::kernels
