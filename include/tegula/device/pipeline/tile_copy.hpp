#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/pipeline/copy_loader.hpp>

namespace tegula::pipeline {

// copy_tile in two halves, with other work between them. NVIDIA's cp.async does it all in start().
// On AMD GPUs the tile waits in registers, and finish() stores it. An object makes one copy.
template <class T, int Threads, bool Aligned, OperandLayout Layout>
class TileCopy {
 public:
  TEGULA_DEVICE void start(fragment::SharedOperand<Layout> tile,
                           const GlobalMatrix<const void>& matrix, int batch, int line, int k) {
    if constexpr (through_registers) {
      constexpr OperandLayout layout = Layout;
      const Coordinate origin = layout.in_memory(line, k);
      const Coordinate first = {origin.row + place(0).row, origin.column + place(0).column};
      is_held_ = first.column + width <= matrix.columns;
      if (!is_held_) return copy_tile<T, Threads, false>(tile, matrix, batch, line, k);

      tile_ = tile;
      const T* const source = static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
                              first.row * matrix.row_stride + first.column;
      TEGULA_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        const auto* const vector =
            reinterpret_cast<const Held*>(source + pass * rows_per_pass * matrix.row_stride);
        if (takes_part() && first.row + pass * rows_per_pass < matrix.rows) {
          held_[pass] = arch::load_global(vector);
        }
      }
    } else {
      copy_tile<T, Threads, Aligned>(tile, matrix, batch, line, k);
    }
  }

  // Does nothing if the copy was not started.
  TEGULA_DEVICE void finish() const {
    if constexpr (through_registers) {
      // Unless every path waits here, the next copy of B waits for that of A before it starts.
      TEGULA_UNROLL
      for (int pass = 0; pass < passes; ++pass) arch::pinned(held_[pass][0]);
      if (!is_held_ || !takes_part()) return;
      TEGULA_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        arch::store_shared(tile_.address(place(pass)), held_[pass]);
      }
    }
  }

 private:
  using Held = Vector<uint32_t, vector_bytes / sizeof(uint32_t)>;

  static constexpr bool through_registers = Aligned && arch::is_amd;
  static constexpr int width = vector_bytes / sizeof(T);
  static constexpr int rows = Layout.panel_rows();
  static constexpr uint32_t threads_per_row = Layout.panels() * Layout.panel_columns() / width;
  static constexpr int rows_per_pass = Threads / threads_per_row;
  static constexpr int passes = detail::max(rows / rows_per_pass, 1);
  static_assert(rows < rows_per_pass || rows % rows_per_pass == 0);

  // The same as in copy_tile, which fetches the vectors that cross the end of a row.
  TEGULA_DEVICE static Coordinate place(int pass) {
    const uint32_t thread = arch::thread_index();
    return {static_cast<int>(thread / threads_per_row) + pass * rows_per_pass,
            static_cast<int>(thread % threads_per_row) * width};
  }

  TEGULA_DEVICE static bool takes_part() { return rows >= rows_per_pass || place(0).row < rows; }

  bool is_held_ = false;
  fragment::SharedOperand<Layout> tile_;
  Held held_[through_registers ? passes : 1] = {};
};

}  // namespace tegula::pipeline
