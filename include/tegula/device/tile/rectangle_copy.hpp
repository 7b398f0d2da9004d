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
    const T* address = row + at.column * source.column_stride;
    const int end = row != nullptr ? source.inside.column - at.column : 0;
    Vector<T, width> values = {};
    TEGULA_UNROLL
    for (int j = 0; j < width; ++j, address += source.column_stride) {
      if ((j >= source.before.column - at.column) & (j < end))
        values[j] = arch::load_global(address, usual_policy());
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

template <class T>
TEGULA_DEVICE Coordinate first_run_of(uint32_t thread) {
  return {static_cast<int>(thread * vector_bytes / swizzle_bytes),
          static_cast<int>(thread * vector_bytes % swizzle_bytes / sizeof(T))};
}

// For aligned rows that are whole, or else absent. address_of(row, column) is called for each of
// this thread's rows in turn, and is null for an absent one.
template <int Threads, class T, OperandLayout Layout, class AddressOf>
TEGULA_DEVICE void copy_whole_rows(fragment::SharedOperand<Layout> target, uint32_t thread,
                                   AddressOf address_of) {
  constexpr OperandLayout layout = Layout;
  constexpr int rows_per_pass = Threads * vector_bytes / swizzle_bytes;
  constexpr int passes = layout.panel_rows() / rows_per_pass;
  // Some addresses are worked out at a time, so that the loads of gathered rows' numbers overlap.
  constexpr int together = detail::min(passes, 8);
  const Coordinate own = first_run_of<T>(thread);
  TEGULA_UNROLL
  for (int first = 0; first < passes; first += together) {
    const T* sources[together];
    TEGULA_UNROLL
    for (int i = 0; i < together; ++i)
      sources[i] = address_of(own.row + (first + i) * rows_per_pass, own.column);
    TEGULA_UNROLL
    for (int n = 0; n < together * layout.panels(); ++n) {
      const int i = n / layout.panels();
      const int panel = n % layout.panels();
      arch::copy_async<vector_bytes>(target.address(own) + panel * layout.panel_bytes() +
                                         (first + i) * rows_per_pass * swizzle_bytes,
                                     sources[i] + panel * layout.panel_columns(),
                                     sources[i] != nullptr);
    }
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

// Copies the part of a patch's matrix that starts `at`. With `is_unaligned`, the code for aligned
// rows is left out.
template <int Threads, class T, OperandLayout Layout>
TEGULA_DEVICE void copy_part(fragment::SharedOperand<Layout> target, const Patch& patch, int matrix,
                             Coordinate at, Coordinate size, uint32_t thread, bool is_unaligned) {
  constexpr OperandLayout layout = Layout;
  constexpr int width = layout.panels() * layout.panel_columns();
  const auto source = patch.rectangle<const T>(matrix, at, size);
  if (!is_unaligned && patch.is_whole_and_aligned && size.row == layout.panel_rows() &&
      size.column == width) {
    // Only additions: beside wgmma, a wide multiplication takes as long as a dozen of them.
    const Coordinate own = first_run_of<T>(thread);
    const uint64_t pass_bytes =
        source.row_stride * (Threads * vector_bytes / swizzle_bytes * sizeof(T));
    uint64_t next = reinterpret_cast<uint64_t>(source.origin) +
                    (own.row * source.row_stride + own.column) * sizeof(T);
    return copy_whole_rows<Threads, T>(target, thread, [&](int, int) {
      const auto* const address = reinterpret_cast<const T*>(next);
      arch::assume(address != nullptr);
      next += pass_bytes;
      return address;
    });
  }
  // Pinned, or the addresses of every other way would be worked out before the loop, and spilled.
  thread = arch::pinned(thread) % Threads;
  if (is_unaligned || !source.has_runs_of(vector_bytes))
    return copy_unaligned<Threads>(target, source, thread);
  if (source.rows.are_given && source.before.column == 0 && source.inside.column == width) {
    return copy_whole_rows<Threads, T>(target, thread, [&](int row, int column) {
      const T* const start = source.start_of(row);
      return start == nullptr ? start : start + column;
    });
  }
  copy_by_runs<Threads, vector_bytes>(target, source, thread);
}

}  // namespace tegula::tile::detail
