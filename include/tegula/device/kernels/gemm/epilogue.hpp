#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/core/data_type.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/kernels/gemm/operations.hpp>

namespace tegula::kernels {

// What a formula may read for one element of D, whose type is T. The host writes each formula as a
// struct that derives from this one, and has `Value operator()(Value acc, Value gate_acc)`.
template <class T>
struct FormulaInputs {
  using Value = Scaled<T>;

  const EpilogueParams& params;
  int batch;
  Coordinate at;
  Vector<Value, EpilogueParams::max_inputs> inputs;  // see EpilogueShape::input_slot
  Value saved[EpilogueParams::max_saves] = {};
  Value aside[EpilogueParams::max_sides] = {};

  TEGULA_DEVICE Value save(Value value, int slot) { return saved[slot] = value; }

  TEGULA_DEVICE Value side(Value value, int slot) { return aside[slot] = value; }

  TEGULA_DEVICE Value scalar(int slot) const {
    if constexpr (detail::is_same<Value, double>) {
      return params.wide_scalars[slot];
    } else {
      return params.scalars[slot];
    }
  }

  template <DataType Type>
  TEGULA_DEVICE Value per_tensor(int slot) const {
    return load<Element<Type>>(slot, 0);
  }

  // These two are contiguous. The host passes any other vector as a matrix with one stride of 0.

  template <DataType Type>
  TEGULA_DEVICE Value per_row(int slot) const {
    return load<Element<Type>>(slot, at.row);
  }

  template <DataType Type>
  TEGULA_DEVICE Value per_column(int slot) const {
    return load<Element<Type>>(slot, at.column);
  }

  template <DataType Type>
  TEGULA_DEVICE Value matrix(int slot) const {
    const GlobalMatrix<const void>& tensor = params.tensors[slot];
    return load<Element<Type>>(slot, at.row * tensor.row_stride + at.column * tensor.column_stride);
  }

  template <class Stored>
  TEGULA_DEVICE Value load(int slot, int64_t index) const {
    const GlobalMatrix<const void>& tensor = params.tensors[slot];
    return static_cast<Value>(arch::load_global(tensor.address<const Stored>(batch, 0, 0) + index));
  }
};

// A tensor that a formula reads, or a side output.
struct TypedTerm {
  Term term;
  DataType type;
};

struct EpilogueShape {
  DataType sum;
  DataType output;
  bool reads_c = false;
  bool gated = false;
  // Scales that are the same all along K.
  Scaling scaling = {};
  int saves = 0;
  // A copy of it for each of a thread's sums would take minutes to compile, so it is called.
  bool has_long_formula = false;
  bool loads = false;  // elements of tensors or scales, other than the inputs below
  TypedTerm tensor[EpilogueParams::max_tensors] = {};
  int sides = 0;
  TypedTerm side[EpilogueParams::max_sides] = {};
  // The kernel reads these for the formula. C comes first, and the others are tensors.
  int inputs = 0;
  int input_slot[EpilogueParams::max_inputs] = {};
};

// Turns finished sums into elements of D and of the saved outputs.
template <EpilogueShape Shape, class Formula = void>
struct Epilogue {
  using Output = Element<Shape.output>;
  using Sum = Element<Shape.sum>;
  using Value = Scaled<Output>;
  // What the parts of a split sum are added in. Unsigned integers may wrap around.
  using Part = detail::conditional<detail::is_same<Sum, int32_t>, uint32_t, Sum>;
  static constexpr EpilogueShape shape = Shape;
  static constexpr bool reads_c = Shape.reads_c;
  static constexpr bool gated = Shape.gated;
  static constexpr bool is_plain =
      detail::is_same<Formula, void> && !reads_c && !Shape.scaling.any();
  static constexpr int outputs = 1 + Shape.saves;  // D is the last
  // See StagedStore::store.
  static constexpr bool is_early = Shape.loads || outputs > 1;
  using Inputs = Vector<Output, detail::max(Shape.inputs, 1)>;

  struct Values {
    Value of[outputs];
    Value side[detail::max(Shape.sides, 1)] = {};
  };

  const OutputParams& params;
  const FusedParams* fused;

  TEGULA_DEVICE const GlobalMatrix<void>& output(int index) const {
    return index == Shape.saves ? params.d : fused->epilogue.saved[index];
  }

  TEGULA_DEVICE const GlobalMatrix<const void>& input(int index) const {
    return is_c(index) ? params.c : fused->epilogue.tensors[slot_of(index)];
  }

  TEGULA_DEVICE bool is_input_aligned(int index) const {
    return is_c(index) ? params.c_is_aligned : fused->epilogue.tensor_is_aligned[slot_of(index)];
  }

  // Has so many threads bring into L1 the vectors and scales that this part of D will load.
  template <int Slot = 0>
  TEGULA_DEVICE void prefetch_vectors(const TileOrigin& at, Coordinate size, int thread,
                                      int threads) const {
    const int row = at.row + thread * size.row / threads;
    const int column = at.column + thread * size.column / threads;
    if constexpr (Slot < EpilogueParams::max_tensors) {
      constexpr TypedTerm own = Shape.tensor[Slot];
      if constexpr (own.term == Term::per_row || own.term == Term::per_column) {
        const GlobalMatrix<const void>& vector = fused->epilogue.tensors[Slot];
        arch::prefetch_nearby(vector.address<const Element<own.type>>(at.batch, 0, 0) +
                              (own.term == Term::per_row
                                   ? detail::min(row, params.d.rows - 1)
                                   : detail::min(column, params.d.columns - 1)));
      }
      prefetch_vectors<Slot + 1>(at, size, thread, threads);
    } else {
      if constexpr (Shape.scaling.a == ScaleSpan::line)
        arch::prefetch_nearby(fused->scales.a.address<ScaleSpan::line>(at.batch, row));
      if constexpr (Shape.scaling.b == ScaleSpan::line)
        arch::prefetch_nearby(fused->scales.b.address<ScaleSpan::line>(at.batch, column));
    }
  }

  // Finishes N sums of one row, from a column of the tile that is a multiple of N, and writes those
  // inside D. Without a gate, `gates` is not read.
  template <class SumOrPart, int N>
  TEGULA_DEVICE void store(const Vector<SumOrPart, N>& sums, const Vector<SumOrPart, N>& gates,
                           const TileOrigin& tile, Coordinate in_tile) const {
    const int row = tile.row + in_tile.row;
    const int column = tile.column + in_tile.column;
    if (row >= tile.end_row) return;
    Vector<Output, N> runs[outputs];
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      const Coordinate at = {row, column + i};
      const Inputs inputs = at.column < params.d.columns ? inputs_at(tile.batch, at) : Inputs{};
      const Values values =
          finish(static_cast<Sum>(sums[i]), static_cast<Sum>(gates[i]), inputs, tile.batch, at);
      TEGULA_UNROLL
      for (int index = 0; index < outputs; ++index) runs[index][i] = Output(values.of[index]);
      if (at.column < params.d.columns) store_sides(values, tile.batch, at);
    }
    TEGULA_UNROLL
    for (int index = 0; index < outputs; ++index)
      write(output(index), runs[index], tile.batch, {row, column});
  }

  // Whether a tile of that size lies wholly inside D, whose rows are contiguous.
  TEGULA_DEVICE bool is_inside(const TileOrigin& tile, Coordinate size) const {
    return tile.end_row - tile.row >= size.row && params.d.columns - tile.column >= size.column &&
           params.d.column_stride == 1;
  }

  // A much shorter store() for such a tile, if the epilogue is plain.
  template <bool Aligned, int N>
  TEGULA_DEVICE void store_plain(const Vector<Sum, N>& sums, Output* target) const {
    Vector<Output, N> run;
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) run[i] = Output(scaled<false>(static_cast<Value>(sums[i]), {}));
    if constexpr (Aligned) return write_aligned(run, target);
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) arch::store_global(target + i, run[i]);
  }

  // store() for one sum, which lies inside D, in a product with no gate.
  TEGULA_DEVICE void store_one(Part sum, int batch, Coordinate at) const {
    const Values values = finish(static_cast<Sum>(sum), 0, inputs_at(batch, at), batch, at);
    TEGULA_UNROLL
    for (int index = 0; index < outputs; ++index) {
      arch::store_global(output(index).template address<Output>(batch, at.row, at.column),
                         Output(values.of[index]));
    }
    store_sides(values, batch, at);
  }

  template <int Index>
  TEGULA_DEVICE void store_side(Value value, int batch, Coordinate at) const {
    using T = Element<Shape.side[Index].type>;
    arch::store_global(fused->epilogue.side[Index].template address<T>(batch, at.row, at.column),
                       T(value));
  }

  TEGULA_DEVICE Values finish(Sum sum, Sum gate, const Inputs& inputs, int batch,
                              Coordinate at) const {
    // What lies outside D is not stored, but must not be read from outside the tensors.
    at = {detail::min(at.row, params.d.rows - 1), detail::min(at.column, params.d.columns - 1)};
    const Output c = inputs[0];
    const Value acc = scaled<reads_c>(with_scales<false>(sum, batch, at), c);
    if constexpr (detail::is_same<Formula, void>) {
      return {{acc}};
    } else {
      const Value gate_acc = gated ? scaled<false>(with_scales<true>(gate, batch, at), c) : 0;
      Given given = {};
      TEGULA_UNROLL
      for (int index = 0; index < Shape.inputs; ++index)
        given[index] = static_cast<Value>(inputs[index]);
      if constexpr (Shape.has_long_formula) {
        return call(fused->epilogue, batch, at, given, acc, gate_acc);
      } else {
        return apply(fused->epilogue, batch, at, given, acc, gate_acc);
      }
    }
  }

 private:
  using Given = Vector<Value, EpilogueParams::max_inputs>;

  TEGULA_DEVICE static constexpr bool is_c(int index) { return reads_c && index == 0; }

  TEGULA_DEVICE static constexpr int slot_of(int index) {
    constexpr EpilogueShape own = Shape;
    return own.input_slot[index];
  }

  TEGULA_DEVICE Inputs inputs_at(int batch, Coordinate at) const {
    Inputs inputs = {};
    TEGULA_UNROLL
    for (int index = 0; index < Shape.inputs; ++index) {
      inputs[index] =
          arch::load_global(input(index).template address<const Output>(batch, at.row, at.column));
    }
    return inputs;
  }

  // Here each element is a part of its own of a total.
  template <int Index = 0>
  TEGULA_DEVICE void store_sides(const Values& values, int batch, Coordinate at) const {
    if constexpr (Index < Shape.sides) {
      store_side<Index>(values.side[Index], batch, at);
      store_sides<Index + 1>(values, batch, at);
    }
  }

  TEGULA_DEVICE static Values apply(const EpilogueParams& own, int batch, Coordinate at,
                                    Given given, Value acc, Value gate_acc) {
    Formula formula = {{own, batch, at, given}};
    Values values;
    values.of[Shape.saves] = formula(acc, gate_acc);
    TEGULA_UNROLL
    for (int index = 0; index < Shape.saves; ++index) values.of[index] = formula.saved[index];
    TEGULA_UNROLL
    for (int index = 0; index < Shape.sides; ++index) values.side[index] = formula.aside[index];
    return values;
  }

  TEGULA_NOT_INLINED static Values call(const EpilogueParams& own, int batch, Coordinate at,
                                        Given given, Value acc, Value gate_acc) {
    return apply(own, batch, at, given, acc, gate_acc);
  }

  template <int N>
  TEGULA_DEVICE static void write_aligned(const Vector<Output, N>& run, Output* target) {
    using Access = Vector<Output, detail::min<int>(N, vector_bytes / sizeof(Output))>;
    constexpr int count = sizeof(run) / sizeof(Access);
    const auto accesses = detail::bit_cast<Vector<Access, count>>(run);
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i)
      arch::store_global(reinterpret_cast<Access*>(target) + i, accesses[i]);
  }

  template <int N>
  TEGULA_DEVICE void write(const GlobalMatrix<void>& matrix, const Vector<Output, N>& run,
                           int batch, Coordinate at) const {
    Output* const target = matrix.address<Output>(batch, at.row, at.column);
    if (params.d_is_aligned && at.column + N <= params.d.columns) return write_aligned(run, target);
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      if (at.column + i < params.d.columns)
        arch::store_global(target + i * matrix.column_stride, run[i]);
    }
  }

  template <bool OfGate>
  TEGULA_DEVICE Value with_scales(Sum sum, int batch, Coordinate at) const {
    if constexpr (Shape.scaling.any()) {
      const ScaleParams& scales = fused->scales;
      return static_cast<Value>(sum) *
             (scale_of<Shape.scaling.a>(scales.a, batch, at.row) *
              scale_of<Shape.scaling.b>(OfGate ? scales.gate : scales.b, batch, at.column));
    } else {
      return static_cast<Value>(sum);
    }
  }

  template <ScaleSpan Span>
  TEGULA_DEVICE static float scale_of(const ScaleTensor& scales, int batch, int line) {
    return Span == ScaleSpan::none ? 1 : arch::load_global(scales.address<Span>(batch, line));
  }

  template <bool AddsC>
  TEGULA_DEVICE Value scaled(Value sum, Output c) const {
    if constexpr (detail::is_same<Value, float>) {
      return scale<AddsC, float>(params.alpha, sum, params.beta, c);
    } else {
      const EpilogueParams& wide = fused->epilogue;
      return scale<AddsC>(static_cast<Value>(wide.alpha), sum, static_cast<Value>(wide.beta), c);
    }
  }
};

}  // namespace tegula::kernels
