// The kernel parameters that mma's pipeline reads and writes. The host passes each a tensor_span.
#pragma once

#include <tegula/device/tile/feed.hpp>

namespace tegula::tile {
namespace detail {

// What ties a parameter to the pipeline. Only the kernel's entry can make one.
struct Connection {
  TEGULA_DEVICE Connection(Feed feed, const EncodedTensorMap* map, int number)
      : feed(feed), map(map), number(number) {}

  Feed feed;
  const EncodedTensorMap* map;
  int number;  // of the parameter
};

}  // namespace detail

// An operand of mma. Its tiles go straight to shared memory, ahead of their use.
template <class T, int Rank>
struct mma_input : tensor_span<const T, Rank> {
  static_assert(Rank == 2 || Rank == 3, "An mma_input is a matrix, or a batch of them.");

  detail::Connection connection;
};

// Takes results of mma in the background. A kernel stores each element at most once, and cannot
// load from it.
template <class T, int Rank>
struct mma_output : tensor_span<T, Rank> {
  static_assert(Rank == 2 || Rank == 3, "An mma_output is a matrix, or a batch of them.");

  detail::Connection connection;
};

namespace detail {

template <class Span>
inline constexpr bool is_mma_output = false;
template <class T, int Rank>
inline constexpr bool is_mma_output<mma_output<T, Rank>> = true;

}  // namespace detail
}  // namespace tegula::tile
