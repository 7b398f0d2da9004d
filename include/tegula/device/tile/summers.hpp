// The ways in which the holders add the steps of a product to one matrix of its sums. Each has
// add(a, b) for every step, and then finish(). Where `lags` is set, add() only starts a group of
// wgmmas.
//
// An mma is finished when it returns, so that a tile is always a plain value. Meanwhile the other
// warpgroup keeps the tensor cores busy.
#pragma once

#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/tile/multiply.hpp>

namespace tegula::tile::detail {

// One step of A in a warpgroup's registers. Each slab of 64 rows has `Stride` elements.
template <class T, int Depth, int Stride>
struct RegisterOperand {
  const T* first;

  // What one instruction takes.
  TEGULA_DEVICE Vector<uint32_t, 4> block(int slab, int k) const {
    const T* const own = first + slab * Stride + k / 2;
    Vector<uint32_t, 4> words;
    TEGULA_UNROLL
    for (int i = 0; i < 4; ++i)
      words[i] = bit_cast<uint16_t>(own[2 * i]) | uint32_t{bit_cast<uint16_t>(own[2 * i + 1])}
                                                      << 16;
    return words;
  }
};

template <class T, class Sums>
class WarpgroupSummer {
  static constexpr Dims dims = Sums::shape_type::dims;
  static constexpr Part part = part_of(dims);
  static constexpr int count = Sums::count / dims.matrices();
  using Accumulator = fragment::WarpgroupAccumulator<InputOf<T>, part.rows, part.columns>;

 public:
  static constexpr bool lags = true;

  TEGULA_DEVICE WarpgroupSummer(Sums& sums, int matrix, int warp)
      : results_(sums.registers + matrix * count),
        at_(origin_of_warp<dims, Sums::layout>(warp & -warps_per_group)),
        own_(at_.row) {
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) sum(i) = results_[i];
    // The sums are complete before wgmma's fence, and not just before the wgmma.
    TEGULA_UNROLL
    for (auto& slab : own_.sums) arch::wgmma_collect(slab);
  }

  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void add(fragment::SharedOperand<A> a, fragment::SharedOperand<B> b) {
    own_.multiply(a, fragment::SharedOperand<B>{b.start + b.offset(at_.column, 0)}, true);
  }

  template <int Depth, int Stride, OperandLayout B>
  TEGULA_DEVICE void add(RegisterOperand<T, Depth, Stride> a, fragment::SharedOperand<B> b) {
    constexpr int each = instruction_depth<T>();
    constexpr int blocks = Depth / each;
    constexpr int run = blocks % 4 == 0 ? 4 : 1;
    // The operands too are complete before the fence.
    Vector<uint32_t, 4> rows[Accumulator::slabs][blocks / run][run];
    TEGULA_UNROLL
    for (int i = 0; i < Accumulator::slabs * blocks; ++i) {
      auto& block = rows[i / blocks][i % blocks / run][i % run];
      block = a.block(i / blocks, i % blocks * each);
      TEGULA_UNROLL
      for (uint32_t& word : block.values) word = arch::pinned(word);
    }
    const arch::MatrixDescriptor first = b.descriptor(0);
    arch::wgmma_fence();
    TEGULA_UNROLL
    for (int i = 0; i < blocks / run; ++i) {
      arch::MatrixDescriptor columns[run];
      TEGULA_UNROLL
      for (int j = 0; j < run; ++j) columns[j] = first + b.offset(0, (i * run + j) * each);
      TEGULA_UNROLL
      for (int slab = 0; slab < Accumulator::slabs; ++slab) {
        arch::wgmmas_from_registers<InputOf<T>, fragment::SharedOperand<B>::is_transposed>(
            own_.sums[slab], rows[slab][i], columns);
      }
    }
    arch::wgmma_commit();
  }

  TEGULA_DEVICE void finish() {
    own_.finish();
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) results_[i] = sum(i);
  }

 private:
  TEGULA_DEVICE Total<T>& sum(int i) {
    return own_.sums[i / Accumulator::count][i % Accumulator::count];
  }

  Total<T>* results_;
  Coordinate at_;
  Accumulator own_;
};

// For FP8. Each slab goes in parts, whose own sums fit beside the others.
template <class T, class Sums>
struct PromotingSummer {
  static constexpr bool lags = false;

  Sums& sums;
  int matrix;
  int warp;

  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void add(fragment::SharedOperand<A> a, fragment::SharedOperand<B> b) {
    constexpr Dims dims = Sums::shape_type::dims;
    constexpr Part part = part_of(dims);
    constexpr int width = promoted_columns(part.columns);
    constexpr int across = part.columns / width;
    constexpr int parts = part.rows / wgmma_rows * across;
    const Coordinate at = origin_of_warp<dims, Sums::layout>(warp & -warps_per_group);
    TEGULA_UNROLL
    for (int n = 0; n < parts; ++n) {
      fragment::WarpgroupAccumulator<T, wgmma_rows, width> fresh(at.row + n / across * wgmma_rows);
      const uint32_t offset = b.offset(at.column + n % across * width, 0);
      fresh.multiply(a, fragment::SharedOperand<B>{b.start + offset}, false);
      fresh.finish();
      float* const own = sums.registers + (matrix * parts + n) * fresh.count;
      TEGULA_UNROLL
      for (int i = 0; i < fresh.count; ++i)
        own[i] = bit_cast<float>(arch::pinned(bit_cast<uint32_t>(own[i] + fresh.sums[0][i])));
    }
  }

  TEGULA_DEVICE void finish() {}
};

template <class T, class Sums>
struct WarpSummer {
  static constexpr bool lags = false;

  Sums& sums;
  int matrix;
  int warp;

  template <class A, class B>
  TEGULA_DEVICE void add(A a, B b) {
    multiply_by_warps<T>(sums, matrix, warp, a, b);
  }

  TEGULA_DEVICE void finish() {}
};

template <class T, class Sums>
inline constexpr bool uses_wgmma =
    Sums::layout.summer == Summer::warpgroups && !is_any<T, double, uint8_t>;

template <class T, class Sums>
using SummerOf =
    conditional<uses_wgmma<T, Sums>,
                conditional<is_promoted<T>, PromotingSummer<T, Sums>, WarpgroupSummer<T, Sums>>,
                WarpSummer<T, Sums>>;

}  // namespace tegula::tile::detail
