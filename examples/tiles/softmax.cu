// The softmax of each row, which has at most Columns elements. The grid has a block for every Rows
// rows.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Rows, int Columns>
TEGULA_DEVICE void softmax(tensor_span<const T, 2> in, tensor_span<T, 2> out) {
  const shape<Rows, Columns> rows;
  // This padding adds nothing to the maximum or to the sum.
  const auto x = element_cast<float>(partition_view(in, rows, -infinity).load_masked(bid().x, 0));
  const auto weights = exp(x - max<1>(x));
  const auto shares = weights * (1 / sum<1>(weights));
  partition_view(out, rows).store_masked(element_cast<T>(shares), bid().x, 0);
}
