// WarpAccumulator for AMD GPUs.
#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_mma.hpp>
#include <tegula/device/fragment/wave_tile.hpp>

#ifdef TEGULA_AMD

namespace tegula::fragment {

// The atom with A and B exchanged, which transposes D: a lane's sums then lie along a row.
template <class Atom>
struct SummingAlongRows : Atom {
  TEGULA_HOST_DEVICE static constexpr Coordinate d_coordinate(int lane, int index) {
    const Coordinate at = Atom::d_coordinate(lane, index);
    return {at.column, at.row};
  }

  TEGULA_DEVICE static void multiply(typename Atom::D& d, const typename Atom::B& a,
                                     const typename Atom::A& b) {
    Atom::multiply(d, b, a);
  }
};

// Reads runs of K for one lane, from anything with load(line, k). `lines` and `k` count from where
// it was placed.
template <class T, class Operand>
struct LaneReader {
  Operand operand;
  int first_line;
  int first_k;

  template <int Count>
  TEGULA_DEVICE Vector<T, Count> load(int lines, int k) const {
    Vector<T, Count> run;
    TEGULA_UNROLL
    for (int i = 0; i < Count; ++i) {
      run[i] = detail::bit_cast<T>(operand.load(first_line + lines, first_k + k + i));
    }
    return run;
  }
};

template <class T, OperandLayout Layout>
struct LaneReader<T, SharedOperand<Layout>> {
  WaveTileCursor cursor;

  TEGULA_DEVICE LaneReader(SharedOperand<Layout> operand, int line, int k)
      : cursor(operand.start, line, k * sizeof(T)) {}

  template <int Count>
  TEGULA_DEVICE Vector<T, Count> load(int lines, int k) const {
    constexpr int piece_bytes = detail::min<int>(Count * sizeof(T), vector_bytes);
    constexpr int count = Count * sizeof(T) / piece_bytes;
    Vector<Bits<piece_bytes>, count> pieces;
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) {
      pieces[i] = arch::load_shared<Bits<piece_bytes>>(
          cursor.address(lines, k * sizeof(T) + i * piece_bytes));
    }
    return detail::bit_cast<Vector<T, Count>>(pieces);
  }
};

// One warp's Rows x Columns part of a tile, summed by MFMA or WMMA. A type that has no instruction
// is widened to one that has, or else takes plain multiply-adds.
template <class T, int Rows, int Columns>
struct WarpAccumulator {
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "A warp's part is a multiple of 16 x 16.");
  using Left = detail::LeftOf<T>;
  using Right = detail::RightOf<T>;
  using Mma = SummingAlongRows<
      WaveMma<WaveInput<Right>, 16, wave_depth<WaveInput<Right>>(16), WaveInput<Left>>>;
  static constexpr int row_blocks = Rows / Mma::m;
  static constexpr int column_blocks = Columns / Mma::n;

  Coordinate origin;  // within the tile
  typename Mma::D sums[row_blocks][column_blocks] = {};

  // Each operand is a SharedOperand that a TileCopy has filled, or anything else with a depth and
  // load(line, k). With Promotes, FP8 instructions start from zero, and an ordinary addition takes
  // their result.
  template <bool Promotes = false, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b) {
    // Otherwise every address of a step would be computed before the main loop, and spilled.
    const uint32_t lane = arch::pinned(arch::lane_index()) % arch::warp_size;
    if constexpr (Mma::has_instruction) {
      multiply_by_atoms<Promotes && is_fp8<WaveInput<Left>>>(a, b, lane);
    } else {
      multiply_plainly(a, b, lane);
    }
  }

  // Calls visit(coordinate in the tile, Vector<Sum, N>) for this thread's runs of sums in a row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    using Run = Vector<SumOf<T>, detail::min<int>(+Mma::sum_run, vector_bytes / sizeof(SumOf<T>))>;
    constexpr int runs = sizeof(typename Mma::D) / sizeof(Run);
    const int lane = arch::pinned(arch::lane_index()) % arch::warp_size;
    // A plain `unroll` gives up on a long epilogue, and the sums would then live in scratch memory.
#ifdef __HIP_DEVICE_COMPILE__
#pragma clang loop unroll(full)
#endif
    for (int n = 0; n < row_blocks * column_blocks * runs; ++n) {
      const int i = n / runs / column_blocks;
      const int j = n / runs % column_blocks;
      const Coordinate at = Mma::d_coordinate(lane, n % runs * sizeof(Run) / sizeof(SumOf<T>));
      visit(Coordinate{origin.row + i * Mma::m + at.row, origin.column + j * Mma::n + at.column},
            detail::bit_cast<Vector<Run, runs>>(sums[i][j])[n % runs]);
    }
  }

 private:
  using Given = Stored<Left>;
  static constexpr int width = vector_bytes / sizeof(Given);
  static constexpr int sums_per_block = Mma::m * Mma::n / arch::warp_size;

  template <bool Promotes, class A, class B>
  TEGULA_DEVICE void multiply_by_atoms(A a, B b, uint32_t lane) {
    // A lane takes 16 neighbouring bytes of K if it can, which may be its part of several atoms.
    // That reorders K, but for A and B alike.
    constexpr int wanted = detail::max(width / Mma::per_lane, 1);
    constexpr int atoms = A::depth % (wanted * Mma::k) == 0 ? wanted : 1;
    static_assert(A::depth % Mma::k == 0);
    const auto line = static_cast<int>(lane % Mma::m);
    const auto first_k = static_cast<int>(lane / Mma::m % Mma::parts) * atoms * Mma::per_lane;
    const LaneReader<Given, A> rows{a, origin.row + line, first_k};
    const LaneReader<Stored<Right>, B> columns{b, origin.column + line, first_k};

    // Operands take twice the registers on RDNA 3 and when widened, and several turns' would spill.
    if constexpr (TEGULA_RDNA == 3 || sizeof(Stored<WaveInput<Left>>) > sizeof(Given)) {
      TEGULA_NO_UNROLL
      for (int k = 0; k < A::depth; k += atoms * Mma::k) turn<Promotes, atoms>(rows, columns, k);
    } else {
      TEGULA_UNROLL
      for (int k = 0; k < A::depth; k += atoms * Mma::k) turn<Promotes, atoms>(rows, columns, k);
    }
  }

  template <bool Promotes, int Atoms, class A, class B>
  TEGULA_DEVICE void turn(const A& a, const B& b, int k) {
    Vector<typename Mma::B, Atoms> rows[row_blocks];
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) rows[i] = load_atoms<Left, Atoms>(a, i * Mma::m, k);

    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; ++j) {
      const auto column = load_atoms<Right, Atoms>(b, j * Mma::n, k);
      typename Mma::D parts[row_blocks] = {};
      TEGULA_UNROLL
      for (int n = 0; n < Atoms * row_blocks; ++n) {
        const int i = n % row_blocks;
        const int atom = n / row_blocks;
        Mma::multiply(Promotes ? parts[i] : sums[i][j], rows[i][atom], column[atom]);
      }
      if constexpr (Promotes) {
        TEGULA_UNROLL
        for (int n = 0; n < row_blocks * sums_per_block; ++n) {
          sums[n / sums_per_block][j][n % sums_per_block] +=
              parts[n / sums_per_block][n % sums_per_block];
        }
      }
    }
  }

  template <class Side, int Atoms, class Reader>
  TEGULA_DEVICE static auto load_atoms(const Reader& reader, int lines, int k) {
    constexpr int count = Atoms * Mma::per_lane;
    using Input = Stored<WaveInput<Side>>;
    using Operands = Vector<Vector<Input, Mma::per_lane>, Atoms>;
    auto given = reader.template load<count>(lines, k);
    if constexpr (detail::is_same<WaveInput<Side>, tf32>) {
      TEGULA_UNROLL
      for (float& value : given.values) value = arch::ready_for_tf32(value);
    }
    if constexpr (detail::is_same<Input, Stored<Side>>) {
      return detail::bit_cast<Operands>(given);
    } else {
      Vector<Input, count> inputs;
      TEGULA_UNROLL
      for (int i = 0; i < count; ++i) inputs[i] = widened<Input>(given[i]);
      return detail::bit_cast<Operands>(inputs);
    }
  }

  // A lane reads the row and the columns of its own sums, so that lanes exchange nothing.
  template <class A, class B>
  TEGULA_DEVICE void multiply_plainly(A a, B b, uint32_t lane) {
    const Coordinate own = Mma::d_coordinate(static_cast<int>(lane), 0);
    const LaneReader<Given, A> a_reader{a, origin.row + own.row, 0};
    const LaneReader<Given, B> b_reader{b, origin.column + own.column, 0};
    TEGULA_NO_UNROLL
    for (int k = 0; k < A::depth; k += width) {
      Vector<Given, width> rows[row_blocks];
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) rows[i] = a_reader.template load<width>(i * Mma::m, k);

      TEGULA_UNROLL
      for (int n = 0; n < column_blocks * sums_per_block; ++n) {
        const int j = n / sums_per_block;
        const int index = n % sums_per_block;
        const auto column =
            b_reader.template load<width>(j * Mma::n + Mma::d_coordinate(0, index).column, k);
        TEGULA_UNROLL
        for (int x = 0; x < width * row_blocks; ++x) {
          Given& sum = sums[x % row_blocks][j][index];
          sum = arch::fma(rows[x % row_blocks][x / row_blocks], column[x / row_blocks], sum);
        }
      }
    }
  }
};

}  // namespace tegula::fragment

#endif
