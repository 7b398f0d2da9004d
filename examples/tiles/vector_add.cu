// sum = x + y. The grid has a block for every Size elements.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Size>
TEGULA_DEVICE void vector_add(tensor_span<const T, 1> x, tensor_span<const T, 1> y,
                              tensor_span<T, 1> sum) {
  const shape<Size> piece;
  const auto x_tile = partition_view(x, piece).load_masked(bid().x);
  const auto y_tile = partition_view(y, piece).load_masked(bid().x);
  partition_view(sum, piece).store_masked(x_tile + y_tile, bid().x);
}
