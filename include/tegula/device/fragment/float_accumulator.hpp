// WarpAccumulator for float, which no tensor core takes whole. Each sum takes its products in the
// order of K, with one rounding each.
#pragma once

#include <tegula/device/fragment/shared_operand.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// Multiply-adds need every issue slot, and one waits if it reads two registers of the same parity.
// That cannot be avoided where a load puts neighbours along K into neighbouring registers, so both
// operands must be MN-major.
template <int Rows, int Columns>
struct FloatAccumulator {
  Coordinate origin;  // within the tile
  float sums[Rows / 8][Columns / 4] = {};

  // Calls pause(n) after each eight of K, with the number of eights done. It stops once it has
  // passed `depth`, which is positive.
  template <OperandLayout A, OperandLayout B, class Pause>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, int depth, Pause pause) {
    static_assert(A.major == Major::mn && B.major == Major::mn && A.depth % swizzle_rows == 0);
    const Coordinate first = first_sum();
    const auto load = [&](int eights, int k) {
      const uint32_t above = eights % (A.depth / swizzle_rows) * swizzle_rows * swizzle_bytes;
      return Slice{Down::template load<A>(a.address({0, first.row}) + above, k),
                   Across::template load<B>(b.address({0, first.column}) + above, k)};
    };
    Slice next = load(0, 0);
    const uint32_t count = detail::ceil_div<uint32_t>(detail::min(depth, +A.depth), swizzle_rows);
    // All of it would not fit in the instruction cache.
    TEGULA_NO_UNROLL
    for (uint32_t eights = 0; eights < count; ++eights) {
      TEGULA_UNROLL
      for (int k = 1; k <= swizzle_rows; ++k) {
        const Slice now = next;
        next = load(eights + k / swizzle_rows, k % swizzle_rows);
        add(now);
        arch::keep_order();
      }
      pause(static_cast<int>(eights) + 1);
    }
  }

  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    const Coordinate first = first_sum();
    TEGULA_UNROLL
    for (int i = 0; i < Down::count; ++i) {
      TEGULA_UNROLL
      for (int j = 0; j < Across::count; j += 4) {
        // The addition makes a copy. A wide store of the sums themselves would fix their parity.
        const auto sum = [&](int n) { return sums[i][j + n] + 0.0F; };
        visit(Coordinate{first.row + Down::line(i), first.column + Across::line(j)},
              Vector<float, 4>{sum(0), sum(1), sum(2), sum(3)});
      }
    }
  }

 private:
  // A lane's lines of one operand. Lanes take runs of neighbours in turn.
  template <int Lines, int Lanes>
  struct Share {
    static constexpr int count = Lines / Lanes;
    static constexpr int run = detail::min(count, 4);

    // From the lane's first.
    TEGULA_DEVICE static constexpr int line(int i) { return i / run * run * Lanes + i % run; }

    template <OperandLayout Layout>
    TEGULA_DEVICE static Vector<float, count> load(arch::SharedAddress first, int k) {
      Vector<Vector<float, run>, count / run> runs;
      TEGULA_UNROLL
      for (int i = 0; i < count; i += run) {
        runs[i / run] =
            arch::load_shared<Vector<float, run>>(SharedOperand<Layout>::past(first, line(i), k));
      }
      return detail::bit_cast<Vector<float, count>>(runs);
    }
  };

  using Down = Share<Rows, 8>;
  using Across = Share<Columns, 4>;

  struct Slice {
    Vector<float, Down::count> a;
    Vector<float, Across::count> b;
  };

  // Every four lanes form a square, so that each load is shared by a pair and takes half the time.
  TEGULA_DEVICE Coordinate first_sum() const {
    const int lane = arch::lane_index();
    return {origin.row + ((lane & 1) | (lane >> 2 & 6)) * Down::run,
            origin.column + (lane >> 1 & 3) * Across::run};
  }

  // Back and forth, so that each instruction reuses an operand of the one before it.
  TEGULA_DEVICE void add(const Slice& slice) {
    TEGULA_UNROLL
    for (int n = 0; n < Down::count * Across::count; ++n) {
      const int i = n / Across::count;
      const int j = i % 2 == 0 ? n % Across::count : Across::count - 1 - n % Across::count;
      sums[i][j] = arch::fma(slice.a[i], slice.b[j], sums[i][j]);
    }
  }
};

}  // namespace tegula::fragment

#endif
