// Copies one step after another of an operand by cp.async. It keeps its addresses, and so takes a
// quarter of the instructions of copy_tile, which works them out anew.
#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::pipeline {

// The operand lies as Order says in global memory, and as Staged says in shared memory. Unless it
// is Aligned, and the two agree, it moves element by element. What lies outside it becomes zeros.
template <class T, int Threads, bool Aligned, Major Order, OperandLayout Staged>
class CopyCursor {
  using Matrix = GlobalMatrix<const void>;
  using Tile = fragment::SharedOperand<Staged>;
  static constexpr bool is_k_major = Order == Major::k;
  static constexpr bool transposes = Order != Staged.major;
  static constexpr int width = Aligned && !transposes ? vector_bytes / sizeof(T) : 1;
  static constexpr int rows = is_k_major ? Staged.lines : Staged.depth;
  static constexpr int columns = is_k_major ? Staged.depth : Staged.lines;
  static constexpr int vectors = columns / width;
  // The threads along a row, a power of two. To transpose, eight fill a sector and reach all banks.
  static constexpr int across = transposes  ? swizzle_rows
                                : width > 1 ? vectors & -vectors
                                            : Staged.panel_columns();
  static constexpr int down = Threads / across;

 public:
  static constexpr bool is_possible = !arch::is_amd && width * sizeof(T) >= sizeof(uint32_t);
  static constexpr bool moves_vectors = width > 1;

  // `tile` is the operand's place in the first stage.
  TEGULA_DEVICE CopyCursor(Tile tile, const Matrix& matrix, int batch, int line, int k) {
    const Coordinate own = place_of(arch::thread_index());
    const Coordinate first = is_k_major ? Coordinate{line, k} : Coordinate{k, line};
    source_ = static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
              (int64_t{first.row} + own.row) * matrix.row_stride +
              (int64_t{first.column} + own.column) * column_stride(matrix);
    target_ = arch::pinned(tile.address(transposes ? Coordinate{own.column, own.row} : own));
    lines_left_ = is_k_major ? matrix.rows - line - own.row : matrix.columns - line - own.column;
  }

  // Whether copy_whole() can take the tile that starts at `line`.
  TEGULA_DEVICE static bool is_regular(const Matrix& matrix, int line) {
    if constexpr (transposes) return column_stride(matrix) == 1;
    return is_k_major || matrix.columns - line >= Staged.lines || matrix.columns % width == 0;
  }

  // A step that lies wholly inside K, into the stage that is `offset` bytes past the first.
  TEGULA_DEVICE void copy_whole(uint32_t offset, const Matrix& matrix) {
    static_assert(rows % down == 0, "The threads must cover the tile evenly.");
    const T* source = source_;
    TEGULA_UNROLL
    for (int row = 0; row < rows; row += down) {
      TEGULA_UNROLL
      for (int column = 0; column < columns; column += across * width) {
        arch::copy_async<width * sizeof(T)>(target_of(offset, row, column), source + column,
                                            (is_k_major ? row : column) < lines_left_);
      }
      source += down * matrix.row_stride;
    }
    source_ =
        is_k_major ? source_ + Staged.depth * (transposes ? 1 : column_stride(matrix)) : source;
  }

  // Any step, which starts at `k`.
  TEGULA_DEVICE void copy_any(uint32_t offset, const Matrix& matrix, int k) {
    // Worked out before the main loop, this would take registers all through it.
    const Coordinate own = place_of(arch::pinned(arch::thread_index()));
    const Coordinate left = is_k_major ? Coordinate{lines_left_, matrix.columns - k - own.column}
                                       : Coordinate{matrix.rows - k - own.row, lines_left_};
    const T* source = source_;
    TEGULA_NO_UNROLL
    for (int row = 0; row < rows; row += down) {
      const int inside = row < left.row ? left.column : 0;
      TEGULA_UNROLL
      for (int column = 0; column < columns; column += across * width) {
        const arch::SharedAddress target = target_of(offset, row, column);
        if constexpr (moves_vectors) {
          arch::copy_async(target, source + column,
                           detail::clamp(inside - column, 0, +width) * int{sizeof(T)});
        } else {
          arch::copy_async<sizeof(T)>(target, source + column * column_stride(matrix),
                                      column < inside);
        }
      }
      source += down * matrix.row_stride;
    }
    source_ = is_k_major ? source_ + Staged.depth * column_stride(matrix) : source;
  }

 private:
  TEGULA_DEVICE static Coordinate place_of(uint32_t thread) {
    return {static_cast<int>(thread / across), static_cast<int>(thread % across * width)};
  }

  // Only a K-major operand may have strided rows.
  TEGULA_DEVICE static int64_t column_stride(const Matrix& matrix) {
    return Aligned || !is_k_major ? 1 : matrix.column_stride;
  }

  TEGULA_DEVICE arch::SharedAddress target_of(uint32_t offset, int row, int column) const {
    return is_k_major ? Tile::past(target_ + offset, row, column)
                      : Tile::past(target_ + offset, column, row);
  }

  const T* source_;
  arch::SharedAddress target_;
  int lines_left_;  // from the thread's first
};

}  // namespace tegula::pipeline
