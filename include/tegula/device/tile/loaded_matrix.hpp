// The state of a matrix tile that may be a load which has not happened yet.
//
// mma wants its operands in shared memory, and a load that went through registers would be wasted.
// So this remembers where the tile lies, and the feed fetches it when it is used.
//
// A load is a value all the same. Unless its tensor is steady, it is also read at once into
// registers, and those are used if a store comes between the load and its use. Where none can, the
// compiler sees that, and drops the registers and the code that fills them.
//
// No member is indexed in a loop, only copies of it. The compiler can then split the object into
// scalars at once, and drop the unused ways before it has unrolled them.
#pragma once

#include <tegula/device/tile/hope.hpp>
#include <tegula/device/tile/ring_feed.hpp>
#include <tegula/device/tile/slices.hpp>

namespace tegula::tile::detail {

// `Shape` has three axes, and is the tile as it lies in memory.
template <class T, class Shape>
class LoadedMatrix {
  static constexpr Dims dims = Shape::dims;

 public:
  static constexpr Layout layout = operand_layout(dims, sizeof(T));
  using Held = tile<T, Shape, layout>;

  LoadedMatrix() = default;

  TEGULA_DEVICE explicit LoadedMatrix(const Held& values) { values_ = Values(values.registers); }

  // The feed fills the outside of a tensor with zeros, so it cannot serve another padding.
  TEGULA_DEVICE LoadedMatrix(const Patch& patch, T padding)
      : patch_(patch), padding_(padding), is_load_(true) {
    if (!patch.is_steady) read_now([&](auto...) { return read_directly<layout>(); });
  }

  // For gathered rows, which read() gives. The patch must not be steady.
  template <class Read>
  TEGULA_DEVICE LoadedMatrix(const Patch& patch, T padding, Read read)
      : patch_(patch), padding_(padding), is_load_(true) {
    read_now(read);
  }

  TEGULA_DEVICE const Patch& patch() const { return patch_; }

  TEGULA_DEVICE bool is_load() const { return is_load_; }

  // Whether the feed would bring this tile's value.
  TEGULA_DEVICE bool can_be_fetched() const {
    return is_load_ && has_only_zero_bits(padding_) &&
           (patch_.is_steady || (counts_stores && stores_ == store_count()));
  }

  // Whether it is a load that has not yet come through the ring into registers.
  TEGULA_DEVICE bool is_pending() const { return is_load_ && !is_resident_; }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> in() const {
    constexpr bool is_own = L.threads == layout.threads;
    if constexpr (is_worth_fetching && (is_own || cluster_blocks == 1)) {
      if (is_pending()) {
        if (!has_producer() || !can_be_fetched()) return without_fetching<L>();
        if constexpr (!is_own) return unpacked<L>(fetch<L>());
        values_ = fetch<layout>();
        is_resident_ = true;
      }
      return in_registers<L>();
    } else if constexpr (can_exchange(layout, L)) {
      return is_pending() ? without_fetching<L>() : in_registers<L>();
    } else {
      // The blocks of a cluster cannot trade, and have no order among themselves anyway.
      if (!is_load_) arch::stop(cannot_trade);
      close_store();
      return read_directly<L>();
    }
  }

  // For a tile that is not pending.
  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> in_registers() const {
    return unpacked<layout>(values_).template in<L>();
  }

  // For one that is.
  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> without_fetching() const {
    if constexpr (lacks_values) {
      give_up_hope();
    } else {
      return patch_.is_steady ? read_directly<L>() : in_registers<L>();
    }
  }

  // For mma, which has the slices of all this block's rows in shared memory anyway: keep() each,
  // and then stay(). If the tile is not used again, the compiler drops both.

  template <int Columns, OperandLayout Shared>
  TEGULA_DEVICE void keep(fragment::SharedOperand<Shared> slice, int matrix, int column) const {
    Values values = values_;
    Slices<T, dims, layout, rows_per_block(dims), Columns>::read(slice, matrix, {0, column},
                                                                 values);
    values_ = values;
  }

  TEGULA_DEVICE void stay() const { is_resident_ = true; }

 private:
  static constexpr const char* cannot_trade =
      "cluster: its blocks hold different rows of this tile, and cannot trade them.\n"
      "  Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.";

  // A piece is what one step of the ring brings for an operation other than mma.
  static constexpr int piece_rows = detail::min(rows_per_block(dims), 4 * box_rows);
  static constexpr int piece_columns = detail::min<int>(dims.columns(), swizzle_bytes / sizeof(T));
  static constexpr bool is_worth_fetching = feed == Feed::ring && piece_rows >= box_rows;

  template <Layout L>
  using Pieces = Slices<T, dims, L, piece_rows, piece_columns>;
  using Values = typename Pieces<layout>::Values;

  static constexpr bool lacks_values = is_hopeful && is_worth_fetching;

  template <class Read>
  TEGULA_DEVICE void read_now(Read read) {
    stores_ = store_count();
    if constexpr (!lacks_values) {
      close_store();
      values_ = Values(read().registers);
    }
  }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> read_directly() const {
    return Window<T, Shape, true>(patch_.place).template load<L>(padding_);
  }

  template <Layout L, class Words>
  TEGULA_DEVICE static tile<T, Shape, L> unpacked(Words words) {
    return generate<tile<T, Shape, L>>([&](int i) { return words.get(i); });
  }

  template <Layout L>
  TEGULA_DEVICE auto fetch() const {
    constexpr OperandLayout shared = {piece_rows, swizzle_bytes / sizeof(T), sizeof(T), Major::k};
    constexpr int across = dims.columns() / piece_columns;
    constexpr int per_matrix = rows_per_block(dims) / piece_rows * across;
    constexpr int pieces = dims.matrices() * per_matrix;
    const auto start_of = [](int piece) {
      return Coordinate{piece % per_matrix / across * piece_rows, piece % across * piece_columns};
    };
    typename Pieces<L>::Values values = {};
    if (holds_tiles()) {
      TEGULA_UNROLL
      for (int piece = 0; piece < pieces; ++piece) {
        const RingFeed::Slot slot = RingFeed::wait(shared.bytes());
        Pieces<L>::read(fragment::SharedOperand<shared>{slot.start()}, piece / per_matrix,
                        start_of(piece), values);
        RingFeed::finish_reading();
        RingFeed::release(slot);
      }
    } else {
      TEGULA_NO_UNROLL
      for (int piece = 0; piece < pieces; ++piece) {
        const Coordinate at = start_of(piece);
        RingFeed::Delivery delivery(shared.bytes());
        delivery.load<T, shared>(0, patch_, piece / per_matrix,
                                 {first_row_of_block<dims>() + at.row, at.column},
                                 {piece_rows, piece_columns});
        delivery.send();
      }
    }
    return values;
  }

  Patch patch_ = {};
  T padding_ = {};
  uint32_t stores_ = 0;  // their count at the load
  bool is_load_ = false;
  mutable bool is_resident_ = false;
  mutable Values values_ = {};
};

}  // namespace tegula::tile::detail
