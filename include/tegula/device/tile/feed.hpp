// The pipeline that brings mma's operands into shared memory.
#pragma once

#include <tegula/device/tile/copy_feed.hpp>
#include <tegula/device/tile/tma_feed.hpp>

namespace tegula::tile::detail {

// A kernel has two forms on sm_90a: the second is for tensors that TMA cannot describe.
// tile::Kernel compiles them apart, and leaves the second out of the first to save time.
#ifdef TEGULA_TILE_FIRST_FORM_ONLY
inline constexpr bool has_copy_feed = !has_tma;
#else
inline constexpr bool has_copy_feed = true;
#endif

// One of the two is null. Once the kernel's body is inlined, the compiler knows which.
struct Feed {
  TmaFeed* by_tma = nullptr;
  CopyFeed* by_copies = nullptr;

  Feed() = default;

  TEGULA_DEVICE explicit Feed(TmaFeed* feed) : by_tma(feed) {}

  TEGULA_DEVICE explicit Feed(CopyFeed* feed) : by_copies(feed) {}

  TEGULA_DEVICE bool uses_tma() const { return has_tma && (!has_copy_feed || by_tma != nullptr); }

  // Calls multiply(warp, address of A, address of B) once the operands of `now` are there. `next`
  // is a guess at the following step.
  template <class T, OperandLayout A, OperandLayout B, class Multiply>
  TEGULA_DEVICE void step(const Step& now, const Step& next, Multiply multiply) const {
    if constexpr (has_tma) {
      if (uses_tma()) return by_tma->step<A, B>(now, multiply);
    }
    if constexpr (has_copy_feed) by_copies->step<T, A, B>(now, next, multiply);
  }
};

}  // namespace tegula::tile::detail
