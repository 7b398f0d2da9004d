// c = a * transpose(b[g]) for the rows of each group g, which end at ends[g]. Each block takes its
// turn with the tiles of one group after another, so the grid may be any size.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int M, int N, int K>
TEGULA_DEVICE void grouped_gemm(tensor_span<const T, 2> a, tensor_span<const T, 3> b,
                                tensor_span<const int, 1> ends, tensor_span<T, 2> c) {
  const partition_view a_tiles(a, shape<M, K>{});
  const partition_view b_tiles(b, shape<1, N, K>{});
  int turn = bid().x;
  int first = 0;
  for (const int group : irange(0, b_tiles.tile_count(0))) {
    const int end = partition_view(ends, shape<1>{}).load(group);
    const layout_strided_mapping<2> mapping(extents{end - first, c.extent(1)},
                                            strides{c.stride(0), c.stride(1)});
    const partition_view c_tiles(tensor_span(c.data() + first * c.stride(0), mapping),
                                 shape<M, N>{});
    const int height = c_tiles.tile_count(0);
    const int count = height * c_tiles.tile_count(1);
    for (; turn < count; turn += num_blocks().x) {
      const int row = turn % height;
      const int column = turn / height;
      auto sums = zeros<tile<float, shape<M, N>>>();
      for (const int k : irange(0, a_tiles.tile_count(1))) {
        const auto weights = reshape<shape<N, K>>(b_tiles.load_masked(group, column, k));
        sums = mma(a_tiles.load_at(first + row * M, k * K), transpose(weights), sums);
      }
      c_tiles.store_masked(element_cast<T>(sums), row, column);
    }
    turn -= count;
    first = end;
  }
}
