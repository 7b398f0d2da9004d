// mma on any two tiles, which go from registers through scratch memory, a slice of K at a time.
#pragma once

#include <tegula/device/tile/mma_notes.hpp>
#include <tegula/device/tile/multiply.hpp>
#include <tegula/device/tile/packed.hpp>

namespace tegula::tile::detail {

// A row-major slice of A or B in scratch memory. K runs along `KAxis`.
template <class T, int Lines, int Depth, int KAxis>
struct Slice {
  static constexpr int depth = Depth;
  static constexpr int bytes = Lines * Depth * sizeof(T);
  static constexpr bool is_transposed = KAxis != column_axis;

  arch::SharedAddress start;

  // Writes this thread's elements of that slice of that matrix.
  template <class Source>
  TEGULA_DEVICE void write(const Source& source, int matrix, int number) const {
    constexpr Dims dims = Source::shape_type::dims;
    constexpr int matrix_size = dims.stride(batch_axis);
    constexpr int run = run_of<T>(Source::layout, columns);
    if (!is_first_holder<Source::layout>(arch::thread_index())) return;
    Packed<T, Source::count, run> packed(source.registers);
    const int first = first_element<Source::layout>();
    TEGULA_UNROLL
    for (int i = 0; i < Source::count; i += run) {
      const int element = first | spread<Source::layout.registers>(i);
      const int line = coordinate<dims, row_axis + column_axis - KAxis>(element);
      const int k = coordinate<dims, KAxis>(element);
      if (element / matrix_size == matrix && k / Depth == number) {
        arch::store_shared(address_of(line % Lines, k % Depth), packed.run_from(i));
      }
    }
  }

  TEGULA_DEVICE T load(int line, int k) const { return arch::load_shared<T>(address_of(line, k)); }

  // As fragment::SharedOperand's.
  TEGULA_DEVICE Vector<uint32_t, 4> load_block(int line, int k) const {
    const uint32_t lane = arch::lane_index();
    const int row = lane % 8;
    return arch::load_matrices<!is_k_major>(
        address_of(line + lane / 8 % 2 * 8 + (is_k_major ? row : 0),
                   k + lane / 16 * (vector_bytes / sizeof(T)) + (is_k_major ? 0 : row)));
  }

  // The swizzle spreads any eight rows over all banks.
  TEGULA_DEVICE arch::SharedAddress address_of(int line, int k) const {
    constexpr uint32_t period = detail::max<uint32_t>(columns * sizeof(T), swizzle_bytes);
    const uint32_t offset = (is_k_major ? line * columns + k : k * columns + line) * sizeof(T);
    return start + (offset ^ offset / period % swizzle_rows * vector_bytes);
  }

 private:
  static constexpr bool is_k_major = !is_transposed;
  static constexpr int columns = is_k_major ? Depth : Lines;
};

// An operand in registers, of which each block has `Rows` rows.
template <int Rows, Tile Source>
TEGULA_DEVICE auto held_with_rows(const Source& source) {
  constexpr Layout blocked =
      blocked_layout(Source::shape_type::dims, sizeof(typename Source::element_type), Rows);
  constexpr bool agrees = Source::layout.block_weights() == blocked.block_weights();
  return source.template in < agrees ? Source::layout : blocked > ();
}

// The most of K that scratch memory holds at once.
TEGULA_HOST_DEVICE constexpr int slice_depth(int lines, int depth, int element_bytes) {
  while (depth > 1 && lines * depth * element_bytes > Scratch::bytes) depth /= 2;
  return depth;
}

template <class A, class B, class Sums>
TEGULA_DEVICE void multiply_staged(const A& a, const B& b, Sums& sums, int line) {
  using T = typename A::element_type;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr int rows = rows_per_block(dims);
  constexpr int columns = dims.columns();
  constexpr int depth = A::shape_type::dims.columns();
  constexpr int slice = slice_depth(rows + columns, depth, sizeof(T));
  constexpr int slices = dims.matrices() * depth / slice;
  using SliceOfA = Slice<T, rows, slice, column_axis>;
  using SliceOfB = Slice<T, columns, slice, row_axis>;
  constexpr int b_offset = round_up(SliceOfA::bytes, swizzle_bytes);
  static_assert(b_offset + SliceOfB::bytes <= Scratch::bytes,
                "This mma does not fit in shared memory. A column of A and a row of B may have "
                "16 KiB together.");

  constexpr bool by_warps = suits_tensor_cores<T>(dims, slice);
  note_mma<MmaWay{by_warps ? MmaWay::mma_sync : MmaWay::multiply_adds}>(a, b, line);
  const auto a_values = held_with_rows<rows>(a);
  const auto b_values = held_with_rows<depth>(b);
  if (!holds_tiles()) return;
  TEGULA_UNROLL
  for (int i = 0; i < slices; ++i) {
    const int matrix = i / (depth / slice);
    Scratch::trade(
        [&](arch::SharedAddress start) {
          SliceOfA{start}.write(a_values, matrix, i % (depth / slice));
          SliceOfB{start + b_offset}.write(b_values, matrix, i % (depth / slice));
        },
        [&](arch::SharedAddress start) {
          if constexpr (by_warps) {
            multiply_by_warps<T>(sums, matrix, arch::warp_index(), SliceOfA{start},
                                 SliceOfB{start + b_offset});
          } else {
            multiply_by_threads(sums, matrix, SliceOfA{start}, SliceOfB{start + b_offset});
          }
        });
  }
}

}  // namespace tegula::tile::detail
