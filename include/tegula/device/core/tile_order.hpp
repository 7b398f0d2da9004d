#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {

struct TileIndex {
  int batch;
  int row;
  int column;
};

// Numbers the tiles of a batch of matrices so that tiles that run together share operands in L2.
// It walks a band of `group` rows column by column, then the next band in the other direction.
struct TileOrder {
  int batch = 1;
  int rows = 1;
  int columns = 1;
  int group = 8;
  // The bands are made of columns instead.
  bool column_bands = false;

  TEGULA_HOST_DEVICE constexpr int count() const { return batch * rows * columns; }

  TEGULA_HOST_DEVICE constexpr TileIndex operator[](int number) const {
    // Unsigned division is the cheaper one.
    const uint32_t lines = column_bands ? columns : rows;
    const uint32_t length = column_bands ? rows : columns;
    const uint32_t full_height = detail::min<uint32_t>(group, lines);

    const uint32_t matrix = number / (lines * length);
    const uint32_t in_matrix = number - matrix * lines * length;
    const uint32_t band = in_matrix / (full_height * length);
    const uint32_t in_band = in_matrix - band * full_height * length;
    const uint32_t height = detail::min(full_height, lines - band * full_height);
    const uint32_t walked = in_band / height;

    const auto line = static_cast<int>(band * full_height + in_band - walked * height);
    const auto along = static_cast<int>(band % 2 == 0 ? walked : length - 1 - walked);
    return {static_cast<int>(matrix), column_bands ? along : line, column_bands ? line : along};
  }
};

}  // namespace tegula
