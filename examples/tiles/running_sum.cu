// The cumulative sum of each row, which has at most Columns elements. The grid has a block for
// every Rows rows.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Rows, int Columns>
TEGULA_DEVICE void running_sum(tensor_span<const T, 2> in, tensor_span<T, 2> out) {
  const shape<Rows, Columns> rows;
  const auto sums = partial_sum<1>(partition_view(in, rows).load_masked(bid().x, 0));
  partition_view(out, rows).store_masked(sums, bid().x, 0);
}
