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

  TEGULA_DEVICE arch::SharedAddress address_of(int line, int k) const {
    return start + swizzle(offset(line, k));
  }

  // The address of an element that lies past the one at `first`, by distances that share no bit
  // with that one's line and K. Constant ones cost at most one instruction.
  TEGULA_DEVICE static arch::SharedAddress past(arch::SharedAddress first, int lines, int k) {
    constexpr uint32_t swizzled = swizzle_bytes - vector_bytes;
    const uint32_t moved = swizzle(offset(lines, k));
    return (first ^ (moved & swizzled)) + (moved & ~swizzled);
  }

  // For mma.sync: 16 lines by 32 bytes of K, as four matrices with the lines varying fastest.
  // Only 16-bit types may be transposed.
  TEGULA_DEVICE Vector<uint32_t, 4> load_block(int line, int k) const {
    return arch::load_matrices<is_transposed>(lane_address<false>(line, k));
  }

  // The same from `line` + `below` on, which share no bit. Many such loads share one address.
  // With IsB, K varies fastest, since mma.sync wants B's two matrices in adjacent registers.
  template <bool IsB>
  TEGULA_DEVICE Vector<uint32_t, 4> load_block(int line, int below, int k) const {
    return arch::load_matrices<is_transposed>(past(lane_address<IsB>(line, 0), below, k));
  }

  // The same block of a transposed 32-bit type, from `line` + `below` on, element by element. Two
  // lanes meet in each bank. Selects could avoid that, but they delay the wgmma as much.
  TEGULA_DEVICE Vector<uint32_t, 4> gather_block(int line, int below, int k) const {
    const int lane = arch::lane_index();
    Vector<uint32_t, 4> block;
    TEGULA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const arch::SharedAddress first = address({lane % 4 + i / 2 * 4, line + lane / 4});
      block[i] = arch::load_shared<uint32_t>(past(first, below + i % 2 * 8, k));
    }
    return block;
  }

  // Transposes a 32-bit tile that is one panel deep, where it lies. `Threads` threads share the
  // work, and must synchronise before they read the result.
  template <int Threads>
  TEGULA_DEVICE auto transpose(int thread) const {
    static_assert(is_transposed && Layout.element_bytes == 4 && depth == Layout.panel_columns());
    constexpr int side = 4;               // of the square that a lane moves
    constexpr int across = depth / side;  // squares in a row of a panel
    constexpr int in_panel = across * across;
    constexpr int squares = Layout.panels() * in_panel;
    TEGULA_UNROLL
    for (int first = 0; first < squares; first += Threads) {
      const uint32_t square = first + thread;
      if (first + Threads > squares && square >= squares) break;
      // Eight neighbouring lanes fill each other's squares, and meet in no bank either way.
      const int down = square % across * side;
      const int along = (square ^ square / across) % across * side;
      const int panel = square / in_panel * depth;
      Vector<uint32_t, side> rows[side];
      TEGULA_UNROLL
      for (int i = 0; i < side; ++i) {
        rows[i] =
            arch::load_shared<Vector<uint32_t, side>>(past(address({down, panel + along}), 0, i));
      }
      arch::sync_warp();
      TEGULA_UNROLL
      for (int i = 0; i < side; ++i) {
        arch::store_shared(past(address({along, panel + down}), 0, i),
                           Vector<uint32_t, side>{rows[0][i], rows[1][i], rows[2][i], rows[3][i]});
      }
    }
    return SharedOperand<OperandLayout{Layout.lines, depth, Layout.element_bytes, Major::k}>{start};
  }

  // For double: the element at (line + below, k ^ turn). `below` is a multiple of 8. Constant ones
  // cost at most one instruction, which many loads share.
  TEGULA_DEVICE double load_double(int line, int below, int k, int turn) const {
    constexpr OperandLayout layout = Layout;
    constexpr uint32_t period = swizzle_rows * swizzle_bytes;
    const uint32_t moved = swizzle(offset(below, turn));
    return arch::load_shared<double>((address(layout.in_memory(line, k)) ^ moved % period) +
                                     moved / period * period);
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

  // Of the row that this lane names to ldmatrix.
  template <bool IsB>
  TEGULA_DEVICE arch::SharedAddress lane_address(int line, int k) const {
    constexpr OperandLayout layout = Layout;
    const uint32_t lane = arch::lane_index();
    const uint32_t fast = lane / 8 % 2;
    const uint32_t slow = lane / 16;
    Coordinate at =
        layout.in_memory(line + (IsB ? slow : fast) * 8,
                         k + (IsB ? fast : slow) * (vector_bytes / layout.element_bytes));
    at.row += lane % 8;
    return address(at);
  }
};

}  // namespace tegula::fragment
