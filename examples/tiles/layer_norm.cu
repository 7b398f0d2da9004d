// Brings each row, which has at most Columns elements, to mean 0 and variance 1, then scales and
// shifts it. The grid has a block for every Rows rows.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Rows, int Columns>
TEGULA_DEVICE void layer_norm(tensor_span<const T, 2> in, tensor_span<const T, 1> scale,
                              tensor_span<const T, 1> shift, tensor_span<T, 2> out, float epsilon) {
  const shape<Rows, Columns> rows;
  const shape<Columns> row;
  const int width = static_cast<int>(in.extent(1));
  const float share = 1.0F / width;

  const auto x = element_cast<float>(partition_view(in, rows).load_masked(bid().x, 0));
  const auto is_inside = iota<tile<int, shape<Columns>>>() < width;
  const auto centred = select(is_inside, x - sum<1>(x) * share, 0);
  const auto normal = centred * rsqrt(sum<1>(centred * centred) * share + epsilon);
  const auto y = normal * partition_view(scale, row).load_masked(0) +
                 partition_view(shift, row).load_masked(0);
  partition_view(out, rows).store_masked(element_cast<T>(y), bid().x, 0);
}
