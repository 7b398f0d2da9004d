#pragma once

#include <tegula/device/core/divisor.hpp>

namespace tegula {

struct TileIndex {
  int batch;
  int row;
  int column;
};

// Numbers the tiles of a batch of matrices so that tiles that run together share operands in L2
// (the raster order). It walks a band of `band` rows column by column, then the next band in the
// other direction.
struct TileOrder {
  int batch = 1;
  int rows = 1;
  int columns = 1;
  int band = 8;
  // The bands are made of columns instead.
  bool column_bands = false;

  TEGULA_HOST_DEVICE constexpr int count() const { return batch * rows * columns; }

  TEGULA_HOST_DEVICE constexpr TileIndex operator[](int number) const;
};

// Blocks along M share their tile of B, blocks along N their tile of A, and blocks along K a sum.
// M varies fastest in a block's rank. M and N are powers of two.
struct ClusterShape {
  int m = 1;
  int n = 1;
  int k = 1;

  TEGULA_HOST_DEVICE constexpr int sharing_operands() const { return m * n; }

  TEGULA_HOST_DEVICE constexpr int size() const { return m * n * k; }

  bool operator==(const ClusterShape&) const = default;
};

namespace detail {

// A TileOrder with its divisors worked out. Count is uint32_t, or Divisor if the host does that.
template <class Count>
class TileWalk {
 public:
  TEGULA_HOST_DEVICE constexpr explicit TileWalk(const TileOrder& order = {})
      : column_bands_(order.column_bands),
        lines_(column_bands_ ? order.columns : order.rows),
        length_(column_bands_ ? order.rows : order.columns),
        height_(max(1U, min<uint32_t>(order.band, lines_))),
        last_height_(lines_ % height_),
        per_band_(height_ * length_),
        per_matrix_(lines_ * length_) {}

  TEGULA_HOST_DEVICE constexpr TileIndex operator[](uint32_t number) const {
    const uint32_t matrix = divide(number, per_matrix_);
    const uint32_t in_matrix = number - matrix * per_matrix_;
    const uint32_t band = divide(in_matrix, per_band_);
    const uint32_t in_band = in_matrix - band * per_band_;
    const Count height = (band + 1) * height_ <= lines_ ? height_ : last_height_;
    const uint32_t walked = divide(in_band, height);

    const auto line = static_cast<int>(band * height_ + in_band - walked * height);
    const auto along = static_cast<int>(band % 2 == 0 ? walked : length_ - 1 - walked);
    return {static_cast<int>(matrix), column_bands_ ? along : line, column_bands_ ? line : along};
  }

 private:
  bool column_bands_;
  uint32_t lines_;
  uint32_t length_;
  Count height_;
  Count last_height_;
  Count per_band_;
  Count per_matrix_;
};

}  // namespace detail

TEGULA_HOST_DEVICE constexpr TileIndex TileOrder::operator[](int number) const {
  return detail::TileWalk<uint32_t>(*this)[number];
}

}  // namespace tegula
