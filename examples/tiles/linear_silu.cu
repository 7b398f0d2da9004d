// A GEMM with its own epilogue: y = silu(x * transpose(weights) + bias). The grid has a block for
// each tile of y: columns along x, rows along y.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int M, int N, int K>
TEGULA_DEVICE void linear_silu(tensor_span<const T, 2> x, tensor_span<const T, 2> weights,
                               tensor_span<const float, 1> bias, tensor_span<T, 2> y) {
  const partition_view x_tiles(x, shape<M, K>{});
  const partition_view weight_tiles(weights, shape<N, K>{});
  const int row = bid().y;
  const int column = bid().x;

  auto sums = zeros<tile<float, shape<M, N>>>();
  for (const int k : irange(0, x_tiles.tile_count(1))) {
    sums = mma(x_tiles.load_masked(row, k), transpose(weight_tiles.load_masked(column, k)), sums);
  }
  const auto z = sums + partition_view(bias, shape<N>{}).load_masked(column);
  partition_view(y, shape<M, N>{}).store_masked(element_cast<T>(z * sigmoid(z)), row, column);
}
