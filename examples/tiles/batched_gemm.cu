// c = a * b for each matrix of a batch, Q matrices at a time. It is persistent: any grid will do,
// and Kernel::resident_blocks() is the best. A tile of 256 x 256 needs TEGULA_TILE_CLUSTER=2.
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Q, int M, int N, int K>
TEGULA_DEVICE void batched_gemm(tensor_span<const T, 3> a, tensor_span<const T, 3> b,
                                tensor_span<T, 3> c) {
  const partition_view a_tiles(a, shape<Q, M, K>{});
  const partition_view b_tiles(b, shape<Q, K, N>{});
  const partition_view c_tiles(c, shape<Q, M, N>{});

  for (const auto [batch, row, column] : grouped_order(c_tiles, 8)) {
    auto sums = zeros<tile<float, shape<Q, M, N>>>();
    for (const int k : irange(0, a_tiles.tile_count(2))) {
      sums = mma(a_tiles.load_masked(batch, row, k), b_tiles.load_masked(batch, k, column), sums);
    }
    c_tiles.store_masked(element_cast<T>(sums), batch, row, column);
  }
}

// The same on plain pointers, to matrices with no gaps.
template <class T, int Q, int M, int N, int K>
TEGULA_DEVICE void dense_batched_gemm(const T* a, const T* b, T* c, long batch, long m, long n,
                                      long k) {
  batched_gemm<T, Q, M, N, K>(tensor_span(a, extents{batch, m, k}),
                              tensor_span(b, extents{batch, k, n}),
                              tensor_span(c, extents{batch, m, n}));
}
