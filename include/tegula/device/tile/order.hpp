// Makes a block's accesses to global memory happen as its source reads.
//
// Barriers round each store order the holders among themselves. A kernel with a feed needs more,
// since it reads a tile earlier or later than the source says:
//
// - A load may wait until mma wants it only while no store comes between. So stores are counted.
// - The producer runs ahead of the holders. Before it reads what they may have yet to write, it
//   waits for them. So the written addresses are tracked.
// - A staged store stays open, so that each warpgroup can go on by itself. The next access closes
// it.
//
// None of this applies to a steady tensor, which nothing writes while the kernel runs.
#pragma once

#include <tegula/device/tile/block.hpp>

namespace tegula::tile::detail {

struct Addresses {
  uint64_t first;
  uint64_t last;

  TEGULA_DEVICE static Addresses none() { return {~uint64_t{0}, 0}; }

  TEGULA_DEVICE static Addresses all() { return {0, ~uint64_t{0}}; }

  template <class T, int Rank>
  TEGULA_DEVICE static Addresses of(tensor_span<T, Rank> span) {
    const auto start = reinterpret_cast<uint64_t>(span.data());
    Addresses covered = {start, start + sizeof(T) - 1};
    TEGULA_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      const uint64_t reach = (span.extent(axis) - 1) * (span.stride(axis) * sizeof(T));
      covered.first += span.stride(axis) < 0 ? reach : 0;
      covered.last += span.stride(axis) < 0 ? 0 : reach;
    }
    return covered;
  }
};

using StoreCount = arch::Kept<uint32_t, IsFed::end>;
// Whether the last store has had no barrier after it, and TMA may still be at it.
using HasOpenStore = arch::Kept<uint32_t, StoreCount::end>;
// Set for a kernel that reads through plain pointers, where the library cannot step in.
using MeetsAtStores = arch::Kept<uint32_t, HasOpenStore::end>;
// Covers all that was stored since the producer last met the holders.
using Written = arch::Kept<Addresses, MeetsAtStores::end>;

// Only where the compiler can follow the count does it drop a load that was not needed after all.
inline constexpr bool counts_stores = feed != Feed::none && !arch::is_amd;

TEGULA_DEVICE void start_ordering(bool meets_at_stores) {
  if constexpr (counts_stores) StoreCount::set(0);
  if constexpr (feed == Feed::ring) {
    HasOpenStore::set(0);
    MeetsAtStores::set(meets_at_stores ? 1 : 0);
    Written::set(Addresses::none());
  }
}

TEGULA_DEVICE uint32_t store_count() {
  if constexpr (counts_stores) return StoreCount::get();
  return 0;
}

TEGULA_DEVICE void close_store() {
  if constexpr (feed == Feed::ring) {
    if (!holds_tiles() || HasOpenStore::get() == 0) return;
    arch::finish_tma_stores();
    sync_holders();
    HasOpenStore::set(0);
  }
}

// After this, the producer and the holders see all of each other's accesses.
TEGULA_DEVICE void meet() {
  if constexpr (feed == Feed::ring) {
    close_store();
    arch::fence_async_proxy_global();
    sync_with_producer();
    Written::set(Addresses::none());
  }
}

// Before a load from a tensor that is not steady, if the producer may be the one to read it.
TEGULA_DEVICE void let_holders_write(Addresses read) {
  if constexpr (feed == Feed::ring) {
    const Addresses written = Written::get();
    if (has_producer() && read.first <= written.last && written.first <= read.last) meet();
  }
}

// Does that for all loads from one span, and only once after each store.
class ReadGuard {
 public:
  template <class Span>
  TEGULA_DEVICE void before_load(const Span& span) const {
    if (feed != Feed::ring || span.is_steady() || stores_ == store_count()) return;
    stores_ = store_count();
    let_holders_write(Addresses::of(span));
  }

 private:
  mutable uint32_t stores_ = 0;
};

TEGULA_DEVICE void meet_if_reads_are_unseen() {
  if constexpr (feed == Feed::ring) {
    if (has_producer() && MeetsAtStores::get() != 0) meet();
  }
}

// Tells whether the kernel's last store was of a whole tile of one view.
class StoreChain {
 public:
  // For such a store, which is about to begin.
  TEGULA_DEVICE bool extend() const {
    const bool follows = stores_ == store_count();
    stores_ = store_count() + 1;
    return follows;
  }

 private:
  mutable uint32_t stores_ = ~0U;
};

// Every thread calls these two round a store. Another thread may hold the same element at the next
// access, or have held it at the last. A warp must reach each barrier as one.

// A store needs no barrier if it `continues` the open one, in that each address has the same
// warpgroup in both. Returns whether it has had one.
TEGULA_DEVICE bool begin_store(bool continues = false) {
  meet_if_reads_are_unseen();
  if (!holds_tiles()) return false;
  if constexpr (feed == Feed::ring) {
    if (HasOpenStore::get() != 0) {
      arch::finish_tma_stores();
      if (continues) return false;
    }
  }
  sync_holders();
  return true;
}

TEGULA_DEVICE void end_store(Addresses stored, bool stays_open = false) {
  if (holds_tiles() && !stays_open) sync_holders();
  if constexpr (counts_stores) StoreCount::set(StoreCount::get() + 1);
  if constexpr (feed == Feed::ring) {
    const Addresses before = Written::get();
    Written::set({detail::min(before.first, stored.first), detail::max(before.last, stored.last)});
    HasOpenStore::set(stays_open ? 1 : 0);
  }
  meet_if_reads_are_unseen();
}

// The holders that have something to store call store().
template <class Store>
TEGULA_DEVICE void store_in_order(Addresses stored, bool has_something, Store store) {
  begin_store();
  if (holds_tiles() && has_something) store();
  end_store(stored);
}

}  // namespace tegula::tile::detail
