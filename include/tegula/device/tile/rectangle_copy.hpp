// Copies a rectangle of a tensor to an operand in shared memory, with zeros for what lies outside.
// The threads may use cp.async, so the caller waits for that.
#pragma once

#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_tile.hpp>
#include <tegula/device/tile/patch.hpp>

namespace tegula::tile::detail {

// For any alignment and strides. Each thread gathers 16 bytes at a time, and stores them itself.
template <int Threads, OperandLayout Layout, class T>
TEGULA_DEVICE void copy_by_elements(fragment::SharedOperand<Layout> target,
                                    const Rectangle<const T>& source, uint32_t thread) {
  constexpr OperandLayout layout = Layout;
  constexpr int width = vector_bytes / sizeof(T);
  constexpr uint32_t per_row = layout.panels() * layout.panel_columns() / width;
  TEGULA_NO_UNROLL
  for (uint32_t i = thread; i < layout.panel_rows() * per_row; i += Threads) {
    const Coordinate at = {static_cast<int>(i / per_row), static_cast<int>(i % per_row * width)};
    const T* const row = source.start_of(at.row);
    Vector<T, width> values = {};
    TEGULA_UNROLL
    for (int j = 0; j < width; ++j) {
      if (row != nullptr && source.has_column(at.column + j))
        values[j] = arch::load_global(row + (at.column + j) * source.column_stride, usual_policy());
    }
#ifdef TEGULA_AMD
    TEGULA_UNROLL
    for (int j = 0; j < width; ++j) {
      const auto [line, k] = layout.in_memory(at.row, at.column + j);
      arch::store_shared(fragment::WaveTileCursor(target.start, line, k * sizeof(T)).address(),
                         values[j]);
    }
#else
    arch::store_shared(target.address(at), values);
#endif
  }
}

// By cp.async, for rows that are made of runs of that many bytes.
template <int Threads, int Bytes, OperandLayout Layout, class T>
TEGULA_DEVICE void copy_by_runs(fragment::SharedOperand<Layout> target,
                                const Rectangle<const T>& source, uint32_t thread) {
  constexpr OperandLayout layout = Layout;
  constexpr int width = Bytes / sizeof(T);
  constexpr uint32_t per_panel = swizzle_bytes / Bytes;
  TEGULA_NO_UNROLL
  for (auto row = static_cast<int>(thread / per_panel); row < layout.panel_rows();
       row += Threads / per_panel) {
    const T* const start = source.start_of(row);
    TEGULA_UNROLL
    for (int panel = 0; panel < layout.panels(); ++panel) {
      const int column = (panel * per_panel + thread % per_panel) * width;
      const bool reads = start != nullptr && source.has_column(column);
      if constexpr (Bytes == vector_bytes) {
        const int bytes = detail::min(source.inside.column - column, +width) * sizeof(T);
        arch::copy_async(target.address({row, column}), start + column, reads ? bytes : 0);
      } else {
        arch::copy_async<Bytes>(target.address({row, column}), start + column, reads);
      }
    }
  }
}

// The usual case, which needs no test for each run.
template <int Threads, OperandLayout Layout, class T>
TEGULA_DEVICE void copy_whole(fragment::SharedOperand<Layout> target,
                              const Rectangle<const T>& source, uint32_t thread) {
  constexpr OperandLayout layout = Layout;
  constexpr uint32_t per_panel = swizzle_bytes / vector_bytes;
  constexpr int rows_per_pass = Threads / per_panel;
  const Coordinate own = {static_cast<int>(thread / per_panel),
                          static_cast<int>(thread % per_panel * vector_bytes / sizeof(T))};
  const T* start = source.origin + own.row * source.row_stride + own.column;
  TEGULA_UNROLL
  for (int row = 0; row < layout.panel_rows(); row += rows_per_pass) {
    TEGULA_UNROLL
    for (int panel = 0; panel < layout.panels(); ++panel) {
      arch::copy_async<vector_bytes>(
          target.address(own) + row * swizzle_bytes + panel * layout.panel_bytes(),
          start + panel * layout.panel_columns(), true);
    }
    start += rows_per_pass * source.row_stride;
  }
}

template <int Threads, OperandLayout Layout, class T>
TEGULA_DEVICE void copy_unaligned(fragment::SharedOperand<Layout> target,
                                  const Rectangle<const T>& source, uint32_t thread) {
  constexpr int word_bytes = detail::max<int>(sizeof(T), 4);
  if (source.has_runs_of(word_bytes) && source.inside.column * sizeof(T) % word_bytes == 0) {
    copy_by_runs<Threads, word_bytes>(target, source, thread);
  } else {
    copy_by_elements<Threads>(target, source, thread);
  }
}

template <int Threads, OperandLayout Layout, class T>
TEGULA_DEVICE void copy_rectangle(fragment::SharedOperand<Layout> target,
                                  const Rectangle<const T>& source, uint32_t thread) {
  constexpr OperandLayout layout = Layout;
  if (!source.has_runs_of(vector_bytes)) return copy_unaligned<Threads>(target, source, thread);
  const bool is_whole = (source.before.row | source.before.column) == 0 &&
                        source.inside.row == layout.panel_rows() &&
                        source.inside.column == layout.panels() * layout.panel_columns();
  if (is_whole && !source.rows.are_given) return copy_whole<Threads>(target, source, thread);
  copy_by_runs<Threads, vector_bytes>(target, source, thread);
}

}  // namespace tegula::tile::detail
