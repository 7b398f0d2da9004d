#include <tegula/tile.hpp>

using namespace tegula::tile;
using tegula::int8_t;

// The tile in that row and column of a matrix, which may be stored transposed.
template <int Rows, int Columns, bool Transposed>
TEGULA_DEVICE auto operand(const auto& span, int row, int column) {
  if constexpr (Transposed) {
    return transpose(partition_view(span, shape<Columns, Rows>{}).load_masked(column, row));
  } else {
    return partition_view(span, shape<Rows, Columns>{}).load_masked(row, column);
  }
}

template <int M, int N, int K, bool TransposedA, bool TransposedB>
TEGULA_DEVICE void fed(mma_input<half_t, 2> a, mma_input<half_t, 2> b, mma_output<float, 2> c,
                       int depth) {
  const partition_view c_tiles(c, shape<M, N>{});
  for (const auto [batch, row, column] : grouped_order(c_tiles)) {
    auto sums = zeros<tile<float, shape<M, N>>>();
    for (const int k : irange(0, (depth + K - 1) / K)) {
      sums = mma(operand<M, K, TransposedA>(a, row, k), operand<K, N, TransposedB>(b, k, column),
                 sums);
    }
    c_tiles.store_masked(sums, row, column);
  }
}

// c += a * b, on operands that pass through registers.
template <class T, class Sum, int Q, int M, int N, int K>
TEGULA_DEVICE void staged(tensor_span<const float, 3> a, tensor_span<const float, 3> b,
                          tensor_span<float, 3> c) {
  const partition_view a_tiles(a, shape<Q, M, K>{});
  const partition_view b_tiles(b, shape<Q, K, N>{});
  const partition_view c_tiles(c, shape<Q, M, N>{});
  for (const auto [batch, row, column] : grouped_order(c_tiles)) {
    tile<Sum, shape<Q, M, N>> sums = element_cast<Sum>(c_tiles.load_masked(batch, row, column));
    for (const int k : irange(0, a_tiles.tile_count(2))) {
      sums = mma(element_cast<T>(a_tiles.load_masked(batch, row, k)),
                 element_cast<T>(b_tiles.load_masked(batch, k, column)), sums);
    }
    c_tiles.store_masked(element_cast<float>(sums), batch, row, column);
  }
}

// Two products at once, from the last tile along K to the first. One is halved at every step.
template <int M, int N>
TEGULA_DEVICE void interleaved(mma_input<half_t, 2> a, mma_input<half_t, 2> b,
                               mma_input<half_t, 2> b2, mma_output<float, 2> c) {
  const partition_view a_tiles(a, shape<M, 64>{});
  auto first = zeros<tile<float, shape<M, N>>>();
  auto second = first;
  for (int k = a_tiles.tile_count(1) - 1; k >= 0; --k) {
    const auto left = a_tiles.load_masked(0, k);
    first = mma(left, operand<64, N, false>(b, k, 0), first);
    second = mma(left, operand<64, N, false>(b2, k, 0), second / 2);
  }
  partition_view(c, shape<M, N>{}).store_masked(first - second, 0, 0);
}

// One product is the start of two others, and is used after them. Tiles far outside are zeros.
template <int M, int N>
TEGULA_DEVICE void forked(mma_input<half_t, 2> a, mma_input<half_t, 2> b, mma_output<float, 2> c,
                          long outside) {
  const auto left = partition_view(a, shape<M, 64>{}).with(access_property::streaming{});
  const partition_view right(b, shape<64, N>{});
  const auto zero = zeros<tile<float, shape<M, N>>>();
  const auto once = mma(left.load_masked(0, 0), right.load_masked(0, 0), zero);
  const auto twice = mma(left.load_masked(0, 0), right.load_masked(0, 0), once);
  const auto same = mma(left.load_masked(outside, 0), right.load_masked(0, 0), once);
  const partition_view out(c, shape<M, N>{});
  out.store_masked(once + 10 * twice + 100 * same, 0, 0);
  out.store_masked(zero, outside, 0);
}

// Only the tiles on and below the diagonal are stored. The others' sums are dropped.
template <int Size>
TEGULA_DEVICE void lower_tiles(mma_input<half_t, 2> a, mma_input<half_t, 2> b,
                               mma_output<float, 2> c) {
  const partition_view c_tiles(c, shape<Size, Size>{});
  for (const auto [batch, row, column] : grouped_order(c_tiles)) {
    const auto sums =
        mma(operand<Size, 64, false>(a, row, 0), operand<64, Size, false>(b, 0, column),
            zeros<tile<float, shape<Size, Size>>>());
    if (column <= row) c_tiles.store_masked(sums, row, column);
  }
}

// softmax(q * transpose(k)) * v, with a running maximum.
template <int Rows, int Keys, int Width>
TEGULA_DEVICE void attention(mma_input<half_t, 2> q, mma_input<half_t, 2> k,
                             tensor_span<const half_t, 2> v, mma_output<half_t, 2> out) {
  const partition_view queries(q, shape<Rows, Width>{});
  const partition_view keys(k, shape<Keys, Width>{});
  const partition_view values(v, shape<Keys, Width>{});
  auto peak = full<tile<float, shape<Rows, 1>>>(-infinity);
  auto total = zeros<tile<float, shape<Rows, 1>>>();
  auto sums = zeros<tile<float, shape<Rows, Width>>>();
  for (const int j : irange(0, keys.tile_count(0))) {
    const auto products = mma(queries.load_masked(bid().x, 0), transpose(keys.load_masked(j, 0)),
                              zeros<tile<float, shape<Rows, Keys>>>());
    const auto is_key = j * Keys + iota<tile<int, shape<Keys>>>() < k.extent(0);
    const auto scores = select(is_key, products, -infinity);
    const auto new_peak = max(max<1>(scores), peak);
    const auto weights = exp(scores - new_peak);
    const auto fade = exp(peak - new_peak);
    total = total * fade + sum<1>(weights);
    sums = mma(element_cast<half_t>(weights), values.load_masked(j, 0), sums * fade);
    peak = new_peak;
  }
  partition_view(out, shape<Rows, Width>{})
      .store_masked(element_cast<half_t>(sums / total), bid().x, 0);
}

// The number of steps comes from a tile: one that is loaded, or one that is computed.
template <bool IsComputed>
__tile_global__ void counted_product(mma_input<half_t, 2> a, tensor_span<const int, 1> steps,
                                     tensor_span<float, 2> c) {
  const partition_view tiles(a, shape<64, 64>{});
  const auto loaded = partition_view(steps, shape<1>{}).load(0);
  auto sums = zeros<tile<float, shape<64, 64>>>();
  const int count = IsComputed ? int(loaded + 0) : int(loaded);
  for (const int k : irange(0, count))
    sums = mma(tiles.load(0, k), permute(tiles.load(0, k), dimension_map<1, 0>{}), sums);
  partition_view(c, shape<64, 64>{}).store(sums, 0, 0);
}

// Generic code casts its operands, which may have that type already.
template <bool Assigns>
__tile_global__ void cast_product(mma_input<half_t, 2> a, tensor_span<float, 2> c, int doubled) {
  const partition_view tiles(a, shape<128, 64>{});
  auto sums = zeros<tile<float, shape<128, 128>>>();
  for (const int k : irange(0, tiles.tile_count(1))) {
    const auto x = tiles.load(0, k);
    if constexpr (Assigns) {
      auto cast = element_cast<half_t>(x);
      if (k == doubled) cast *= 2;
      sums = mma(element_cast<half_t>(x), transpose(cast), sums);
    } else {
      sums = mma(element_cast<half_t>(x), element_cast<half_t>(transpose(x)), sums);
    }
  }
  partition_view(c, shape<128, 128>{}).store(sums, 0, 0);
}
