// WarpAccumulator for AMD GPUs.
#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_mma.hpp>

#ifdef TEGULA_AMD

namespace tegula::fragment {

// The atom with A and B exchanged, which transposes D: a lane's sums then lie along a row.
template <class Atom>
struct SummingAlongRows : Atom {
  TEGULA_HOST_DEVICE static constexpr Coordinate d_coordinate(int lane, int index) {
    const Coordinate at = Atom::d_coordinate(lane, index);
    return {at.column, at.row};
  }

  TEGULA_DEVICE static void multiply(typename Atom::D& d, const typename Atom::A& a,
                                     const typename Atom::B& b) {
    Atom::multiply(d, b, a);
  }
};

// One warp's Rows x Columns part of a tile, summed by MFMA or WMMA.
template <class T, int Rows, int Columns>
struct WarpAccumulator {
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "A warp's part is a multiple of 16 x 16.");
  using Mma = SummingAlongRows<WaveMma<T>>;
  static constexpr int row_blocks = Rows / Mma::m;
  static constexpr int column_blocks = Columns / Mma::n;

  Coordinate origin;  // within the tile
  typename Mma::D sums[row_blocks][column_blocks] = {};

  // Each operand is a SharedOperand, or anything else with a depth and load(line, k).
  template <class A, class B>
  TEGULA_DEVICE void multiply(A a, B b) {
    // A lane takes 16 neighbouring bytes of K if it can, which may be its part of several atoms.
    // That reorders K, but for A and B alike.
    constexpr int wanted = detail::max<int>(vector_bytes / sizeof(typename Mma::A), 1);
    constexpr int atoms = A::depth % (wanted * Mma::k) == 0 ? wanted : 1;
    using Slice = Vector<typename Mma::A, atoms>;
    static_assert(A::depth % Mma::k == 0);
#if TEGULA_RDNA == 3
    // Operands take twice the registers there, and those of several steps would spill.
    TEGULA_NO_UNROLL
#else
    TEGULA_UNROLL
#endif
    for (int k = 0; k < A::depth; k += atoms * Mma::k) {
      Slice rows[row_blocks];
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) rows[i] = load<Slice>(a, origin.row + i * Mma::m, k);

      TEGULA_UNROLL
      for (int j = 0; j < column_blocks; ++j) {
        const Slice column = load<Slice>(b, origin.column + j * Mma::n, k);
        TEGULA_UNROLL
        for (int n = 0; n < atoms * row_blocks; ++n) {
          const int atom = n / row_blocks;
          Mma::multiply(sums[n % row_blocks][j], rows[n % row_blocks][atom], column[atom]);
        }
      }
    }
  }

  // Calls visit(coordinate in the tile, Vector<Sum, N>) for this thread's runs of sums in a row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    using Run = Vector<SumOf<T>, detail::min(+Mma::sum_run, 4)>;
    constexpr int runs = sizeof(typename Mma::D) / sizeof(Run);
    const int lane = arch::pinned(arch::lane_index()) % arch::warp_size;
    TEGULA_UNROLL
    for (int n = 0; n < row_blocks * column_blocks * runs; ++n) {
      const int i = n / runs / column_blocks;
      const int j = n / runs % column_blocks;
      const Coordinate at = Mma::d_coordinate(lane, n % runs * sizeof(Run) / sizeof(SumOf<T>));
      visit(Coordinate{origin.row + i * Mma::m + at.row, origin.column + j * Mma::n + at.column},
            detail::bit_cast<Vector<Run, runs>>(sums[i][j])[n % runs]);
    }
  }

 private:
  // The line and the K at which this lane's slice starts.
  template <class Slice>
  TEGULA_DEVICE static Coordinate start_of(int first_line, int first_k) {
    constexpr int slice_size = sizeof(Slice) / sizeof(Stored<T>);
    // Otherwise every address of a step would be computed before the main loop, and spilled.
    const uint32_t lane = arch::pinned(arch::lane_index());
    return {first_line + static_cast<int>(lane % Mma::m),
            first_k + static_cast<int>(lane / Mma::m % Mma::parts) * slice_size};
  }

  template <class Slice, class Operand>
  TEGULA_DEVICE static Slice load(Operand operand, int first_line, int first_k) {
    const auto [line, k] = start_of<Slice>(first_line, first_k);
    Vector<decltype(operand.load(0, 0)), sizeof(Slice) / sizeof(Stored<T>)> elements;
    TEGULA_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(Slice) / sizeof(Stored<T>)); ++i) {
      elements[i] = operand.load(line, k + i);
    }
    return detail::bit_cast<Slice>(elements);
  }

  // No instruction here transposes, so an operand that is not K-major is read element by element.
  template <class Slice, OperandLayout Layout>
  TEGULA_DEVICE static Slice load(SharedOperand<Layout> operand, int first_line, int first_k) {
    constexpr OperandLayout layout = Layout;
    constexpr int slice_size = sizeof(Slice) / sizeof(Stored<T>);
    constexpr int width = layout.major == Major::k
                              ? detail::min<int>(slice_size, vector_bytes / sizeof(Stored<T>))
                              : 1;
    using Piece = Bits<width * sizeof(Stored<T>)>;
    const auto [line, k] = start_of<Slice>(first_line, first_k);
    // Stepping through the swizzle from the first address keeps the others out of registers.
    const arch::SharedAddress first = operand.address(layout.in_memory(line, k));
    Vector<Piece, slice_size / width> pieces;
    TEGULA_UNROLL
    for (int i = 0; i < slice_size / width; ++i) {
      const int rows = layout.major == Major::k ? 0 : i;
      pieces[i] = arch::load_shared<Piece>((first ^ i % swizzle_rows * vector_bytes) +
                                           rows * swizzle_bytes);
    }
    return detail::bit_cast<Slice>(pieces);
  }
};

}  // namespace tegula::fragment

#endif
