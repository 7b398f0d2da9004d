// What a tile kernel loops over.
#pragma once

#include <tegula/device/core/tile_order.hpp>
#include <tegula/device/tile/block.hpp>

namespace tegula::tile {

// first, first + step and so on, below `end`. The step is positive.
template <class Integer>
class irange {
 public:
  TEGULA_DEVICE irange(Integer first, Integer end, Integer step = 1)
      : next_(first), end_(end), step_(step) {}

  // A range is its own iterator.

  TEGULA_DEVICE irange begin() const { return *this; }

  TEGULA_DEVICE Integer end() const { return end_; }

  TEGULA_DEVICE bool operator!=(Integer end) const { return next_ < end; }

  // This cannot overflow. It also keeps the compiler from unrolling a loop of unknown length, which
  // would cost compile time and gain nothing.
  TEGULA_DEVICE void operator++() {
    using Distance = detail::conditional<sizeof(Integer) == 8, uint64_t, uint32_t>;
    const bool is_last = static_cast<Distance>(end_) - next_ <= static_cast<Distance>(step_);
    next_ = is_last ? end_ : next_ + step_;
  }

  TEGULA_DEVICE Integer operator*() const { return next_; }

 private:
  Integer next_;
  Integer end_;
  Integer step_;
};

template <class First, class End, class... Step>
irange(First, End, Step...) -> irange<decltype(((First{} + End{}) + ... + Step{}))>;

// This block's share of a view's tiles, each as {batch, row, column}. All blocks together work
// through `group` rows of tiles at a time, so that their operands meet in L2.
class grouped_order : irange<int> {
 public:
  template <class View>
  TEGULA_DEVICE explicit grouped_order(const View& view, int group = 8)
      : grouped_order(TileOrder{View::rank == 3 ? view.tile_count(0) : 1,
                                view.tile_count(View::rank - 2), view.tile_count(View::rank - 1),
                                detail::max(group, 1)}) {
    static_assert(View::rank == 2 || View::rank == 3,
                  "grouped_order takes a view of a matrix, or of a batch of them.");
  }

  using irange::end;
  using irange::operator!=;
  using irange::operator++;

  TEGULA_DEVICE grouped_order begin() const { return *this; }

  TEGULA_DEVICE TileIndex operator*() const { return order_[irange::operator*()]; }

 private:
  TEGULA_DEVICE explicit grouped_order(TileOrder order)
      : irange(bid().x, order.count(), num_blocks().x), order_(order) {}

  TileOrder order_;
};

}  // namespace tegula::tile
