#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/shared_layout.hpp>

namespace tegula::fragment {

// A tile of A or B in shared memory, where the matrix instructions read it.
template <OperandLayout Layout>
struct SharedOperand {
  static constexpr int depth = Layout.depth;
  static constexpr bool is_transposed = Layout.major == Major::mn;

  arch::SharedAddress start;  // a multiple of 1024

  // The address of the element in that row and column of the tile as it lies in memory.
  TEGULA_DEVICE arch::SharedAddress address(Coordinate in_memory) const {
    constexpr OperandLayout layout = Layout;
    return start + swizzle(layout.offset(in_memory));
  }

  // For mma.sync: 16 lines by 32 bytes of K, as four matrices with the lines varying fastest.
  // Only 16-bit types may be transposed.
  TEGULA_DEVICE Vector<uint32_t, 4> load_block(int line, int k) const {
    constexpr OperandLayout layout = Layout;
    const uint32_t lane = arch::lane_index();
    Coordinate at = layout.in_memory(line + lane / 8 % 2 * 8,
                                     k + lane / 16 * (vector_bytes / layout.element_bytes));
    at.row += lane % 8;
    return arch::load_matrices<is_transposed>(address(at));
  }

  // The 16 bytes from (line + below, k) of a K-major tile. `below` is a multiple of 8, after which
  // the swizzle repeats, so that a constant one costs no arithmetic.
  template <class T>
  TEGULA_DEVICE auto load_vector(int line, int below, int k) const {
    static_assert(!is_transposed);
    return arch::load_shared<Vector<T, vector_bytes / sizeof(T)>>(address({line, k}) +
                                                                  below * swizzle_bytes);
  }

  // For wgmma: the tile from `line` on. Add offset() to move within it.
  TEGULA_DEVICE arch::MatrixDescriptor descriptor(int line) const {
    constexpr uint32_t between_panels = is_transposed ? Layout.panel_bytes() : vector_bytes;
    return arch::MatrixDescriptor::make(start + offset(line, 0), between_panels,
                                        swizzle_rows * swizzle_bytes, arch::Swizzle::bytes128);
  }

  TEGULA_DEVICE static constexpr uint32_t offset(int line, int k) {
    constexpr OperandLayout layout = Layout;
    return layout.offset(layout.in_memory(line, k));
  }
};

}  // namespace tegula::fragment
