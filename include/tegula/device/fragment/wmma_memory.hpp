// Moves a fragment's elements between registers and memory, in the widest accesses that the
// matrix's alignment allows.
#pragma once

#include <tegula/device/fragment/wmma_tiling.hpp>

namespace tegula::fragment {

// One warp's part in moving a fragment. The blocks are dealt out to `warps` warps in turn.
struct Share {
  uint32_t warp = 0;
  uint32_t warps = 1;

  TEGULA_DEVICE bool has(int block) const { return block % warps == warp; }
};

// A matrix in any memory, of the shape of a Tiling, whose rows or columns are `leading` apart.
template <class Tiling, class T, bool RowMajor>
class MatrixInMemory {
 public:
  TEGULA_DEVICE MatrixInMemory(const T* data, size_t leading) : data_(data), leading_(leading) {}

  // The barriers order the warp's accesses with those that its other lanes make before and after.
  TEGULA_DEVICE void load(T* elements, Share share) const {
    arch::sync_warp();
    if constexpr (!suits_ldmatrix) {
      move<false>(elements, share);
    } else if (share.warps != 1 || !arch::is_shared(data_)) {
      move<false>(elements, share);
    } else if (__builtin_expect(is_aligned_to(vector_bytes), true)) {
      load_matrices(elements);
    } else {
      move_runs<false, 1>(elements, share);
    }
    arch::sync_warp();
  }

  TEGULA_DEVICE void store(const T* elements, Share share) const {
    arch::sync_warp();
    move<true>(const_cast<T*>(elements), share);
    arch::sync_warp();
  }

 private:
  using Block = typename Tiling::Block;
  static constexpr int vector_bytes = 16;

  // In shared memory, ldmatrix loads four blocks of an operand at once, and transposes 16-bit ones.
  static constexpr bool suits_ldmatrix =
      Block::rows == 8 && Block::columns * sizeof(T) == vector_bytes &&
      Tiling::block_count % 4 == 0 && (RowMajor || sizeof(T) == 2);

  // How many of a lane's successive elements are neighbours in memory too.
  static constexpr int run = [] {
    int length = 1;
    for (; length < Block::size && length * sizeof(T) < vector_bytes; ++length) {
      const Coordinate at = Block::coordinate(0, length);
      if ((RowMajor ? at.column : at.row) != length) break;
    }
    return length;
  }();

  TEGULA_DEVICE size_t offset(Coordinate at) const {
    return RowMajor ? at.row * leading_ + at.column : at.column * leading_ + at.row;
  }

  TEGULA_DEVICE bool is_aligned_to(uint32_t bytes) const {
    return (arch::low_bits(data_) | static_cast<uint32_t>(leading_ * sizeof(T))) % bytes == 0;
  }

  template <bool Stores>
  TEGULA_DEVICE void move(T* elements, Share share) const {
    if (run == 1 || __builtin_expect(is_aligned_to(run * sizeof(T)), true)) {
      move_runs<Stores, run>(elements, share);
    } else {
      move_runs<Stores, 1>(elements, share);
    }
  }

  template <bool Stores, int Length>
  TEGULA_DEVICE void move_runs(T* elements, Share share) const {
    using Run = Bits<Length * sizeof(T)>;
    T* const own = const_cast<T*>(data_) + offset(Block::coordinate(arch::lane_in_warp(), 0));
    TEGULA_UNROLL
    for (int i = 0; i < Tiling::size; i += Length) {
      if (!share.has(i / Block::size)) continue;
      Run& in_memory = *reinterpret_cast<Run*>(own + offset(Tiling::coordinate(0, i)));
      Run& in_registers = *reinterpret_cast<Run*>(elements + i);
      if constexpr (Stores) {
        in_memory = in_registers;
      } else {
        in_registers = in_memory;
      }
    }
  }

  TEGULA_DEVICE void load_matrices(T* elements) const {
    const int lane = arch::lane_in_warp();
    const Coordinate line = RowMajor ? Coordinate{lane % 8, 0} : Coordinate{0, lane % 8};
    TEGULA_UNROLL
    for (int block = 0; block < Tiling::block_count; block += 4) {
      const T* const row = data_ + offset(moved(Tiling::origin_of(block + lane / 8), line));
      *reinterpret_cast<Vector<uint32_t, 4>*>(elements + block * Block::size) =
          arch::load_matrices<!RowMajor>(row);
    }
  }

  const T* data_;
  size_t leading_;
};

}  // namespace tegula::fragment
