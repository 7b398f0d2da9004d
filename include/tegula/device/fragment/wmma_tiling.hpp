// Where the elements of a wmma fragment live.
//
// A fragment is a grid of blocks, row after row, and a block is one operand of the target's
// smallest square atom. A and B are both laid out as lines by K, a line being a row of A or a
// column of B. They have one map then, and transposing one into the other moves nothing.
#pragma once

#include <tegula/device/fragment/fma.hpp>
#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/fragment/wave_mma.hpp>

namespace tegula::fragment {

#ifdef TEGULA_AMD

// The most of K that one atom can take, so that it divides K.
template <class T>
TEGULA_HOST_DEVICE constexpr int atom_depth(int k) {
  return detail::max(detail::min(k & -k, wave_depth<T>(16)), arch::warp_size / 16);
}

template <class T, int K, class U = T>
using AmdAtom =
    detail::conditional<detail::is_same<T, double>, WithFloatRows<WaveMma<T, 16, atom_depth<T>(K)>>,
                        WaveMma<T, 16, atom_depth<T>(K), U>>;

template <class T, int K>
using SmallestAtom = AmdAtom<T, K>;

template <class T, class U, int M, int K>
using LargestAtom = AmdAtom<T, K, U>;

#else

template <class T, int K>
using SmallestAtom = detail::conditional<detail::is_same<T, float>, ShuffledFma<8>,
                                         MmaSync<T, 8, 4 * per_register<T>>>;

// The atom that multiplies fragments of this shape. Its operands are whole blocks.
template <class T, class U, int M, int K>
using LargestAtom =
    detail::conditional<detail::is_same<T, float>, ShuffledFma<M % 16 == 0 ? 16 : 8>,
                        MmaSync<T, M % 16 == 0 ? 16 : 8,
                                (K % (8 * per_register<T>) == 0 ? 8 : 4) * per_register<T>, U>>;

#endif

template <class T, int K>
struct OperandBlock {
  using Atom = SmallestAtom<T, K>;
  static constexpr int rows = Atom::m;
  static constexpr int columns = Atom::k;
  static constexpr int size = sizeof(typename Atom::A) / sizeof(Stored<T>);  // in each lane

  TEGULA_HOST_DEVICE static constexpr Coordinate coordinate(int lane, int index) {
    return Atom::a_coordinate(lane, index);
  }
};

// The same for every type, so that accumulators of two types can be combined element by element.
struct SumBlock {
  using Atom = SmallestAtom<half_t, 16>;
  static constexpr int rows = Atom::m;
  static constexpr int columns = Atom::n;
  static constexpr int size = rows * columns / arch::warp_size;

  TEGULA_HOST_DEVICE static constexpr Coordinate coordinate(int lane, int index) {
    return Atom::d_coordinate(lane, index);
  }
};

TEGULA_HOST_DEVICE constexpr Coordinate transposed(Coordinate at) { return {at.column, at.row}; }

TEGULA_HOST_DEVICE constexpr Coordinate moved(Coordinate at, Coordinate by) {
  return {at.row + by.row, at.column + by.column};
}

// In every atom's map, coordinate(lane, index) is coordinate(lane, 0) moved by coordinate(0,
// index).
template <class BlockType, int Rows, int Columns>
struct Tiling {
  using Block = BlockType;
  static_assert(
      Rows > 0 && Columns > 0 && Rows % Block::rows == 0 && Columns % Block::columns == 0,
      "This fragment is too small for the matrix instruction. M and N of 16 or 32 work on "
      "every target, with K a multiple of 16.");

  static constexpr int blocks_across = Columns / Block::columns;
  static constexpr int block_count = Rows / Block::rows * blocks_across;
  static constexpr int size = block_count * Block::size;

  TEGULA_HOST_DEVICE static constexpr Coordinate origin_of(int block) {
    return {block / blocks_across * Block::rows, block % blocks_across * Block::columns};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate coordinate(int lane, int index) {
    return moved(origin_of(index / Block::size), Block::coordinate(lane, index % Block::size));
  }

  // The index of the first element of the block that holds `at`.
  TEGULA_HOST_DEVICE static constexpr int start_of_block(Coordinate at) {
    return (at.row / Block::rows * blocks_across + at.column / Block::columns) * Block::size;
  }
};

}  // namespace tegula::fragment
