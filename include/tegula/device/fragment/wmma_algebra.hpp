// Products and transposes of fragments, given as each lane's array of elements.
#pragma once

#include <tegula/device/fragment/wmma_memory.hpp>

namespace tegula::fragment {

// Calls copy(block in the atom's operand, the same block in the fragment) for each block of an
// operand. `place` gives the coordinate in the fragment of the operand's element in lane 0.
template <class Tiling, class Operand, class T, class Place, class Copy>
TEGULA_DEVICE void pair_blocks(Operand& operand, T* elements, Place place, Copy copy) {
  constexpr int size = Tiling::Block::size;
  using Block = Bits<detail::min<int>(size * sizeof(T), 16)>;
  constexpr int step = sizeof(Block) / sizeof(T);
  TEGULA_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(Operand) / sizeof(T)); i += step) {
    copy(reinterpret_cast<Block*>(&operand)[i / step],
         *(Block*)(elements + Tiling::start_of_block(place(i)) + i % size));
  }
}

template <class Operand, class Tiling, class T, class Place>
TEGULA_DEVICE Operand gather(const T* elements, Place place) {
  Operand operand;
  pair_blocks<Tiling>(operand, elements, place, [](auto& to, auto& from) { to = from; });
  return operand;
}

// sums (M x N) += a (M x K) * b (K x N)
template <class T, class U, int M, int N, int K, class X, class Y>
TEGULA_DEVICE void multiply_fragments(SumOf<T>* sums, const X* a, const Y* b) {
  using Atom = LargestAtom<T, U, M, K>;
  using A = Tiling<OperandBlock<T, K>, M, K>;
  using B = Tiling<OperandBlock<U, K>, N, K>;
  using D = Tiling<SumBlock, M, N>;
  constexpr int across = N / Atom::n;
  TEGULA_UNROLL
  for (int k = 0; k < K; k += Atom::k) {
    TEGULA_UNROLL
    for (int part = 0; part < M / Atom::m * across; ++part) {
      const int row = part / across * Atom::m;
      const int column = part % across * Atom::n;
      const auto in_a = [&](int i) { return moved(Atom::a_coordinate(0, i), {row, k}); };
      const auto in_b = [&](int i) {
        return moved(transposed(Atom::b_coordinate(0, i)), {column, k});
      };
      const auto in_d = [&](int i) { return moved(Atom::d_coordinate(0, i), {row, column}); };
      auto d = gather<typename Atom::D, D>(sums, in_d);
      Atom::multiply(d, gather<typename Atom::A, A>(a, in_a), gather<typename Atom::B, B>(b, in_b));
      pair_blocks<D>(d, sums, in_d, [](auto& from, auto& to) { to = from; });
    }
  }
}

// Inverts one argument of a block's map. Each of its bits sets one bit of the row or the column.
template <int Count, class Map>
TEGULA_DEVICE int argument_for(Coordinate at, Map map) {
  int argument = 0;
  TEGULA_UNROLL
  for (int bit = 1; bit < Count; bit *= 2) {
    if (((at.row & map(bit).row) | (at.column & map(bit).column)) != 0) argument |= bit;
  }
  return argument;
}

// result (N x M) = the transpose of sums (M x N)
template <class Block, int M, int N, class T>
TEGULA_DEVICE void transpose_sums(T* result, const T* sums) {
  using Result = Tiling<Block, N, M>;
  TEGULA_UNROLL
  for (int i = 0; i < Result::size; ++i) {
    const Coordinate source = transposed(Block::coordinate(arch::lane_in_warp(), i % Block::size));
    const int lane =
        argument_for<arch::warp_size>(source, [](int bit) { return Block::coordinate(bit, 0); });
    const int index =
        argument_for<Block::size>(source, [](int bit) { return Block::coordinate(0, bit); });
    const T* const block =
        sums + Tiling<Block, M, N>::start_of_block(transposed(Result::origin_of(i / Block::size)));
    // Lanes want different indices, and a shuffle reads the same register of every lane.
    TEGULA_UNROLL
    for (int candidate = 0; candidate < Block::size; ++candidate) {
      const T value = shuffled(block[candidate], lane);
      if (candidate == 0 || candidate == index) result[i] = value;
    }
  }
}

}  // namespace tegula::fragment
