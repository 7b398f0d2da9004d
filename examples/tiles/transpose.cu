// out = the transpose of in. The grid has a block for each tile of `in`: columns along x, rows
// along y.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Rows, int Columns>
TEGULA_DEVICE void transpose_matrix(tensor_span<const T, 2> in, tensor_span<T, 2> out) {
  const int row = bid().y;
  const int column = bid().x;
  const auto values = partition_view(in, shape<Rows, Columns>{}).load_masked(row, column);
  partition_view(out, shape<Columns, Rows>{}).store_masked(transpose(values), column, row);
}
