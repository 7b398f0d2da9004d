// One product, c = a * transpose(b), written in the ways that people write it. The tests check
// that each is right and takes the path that it should, and bench/tile_kernels.py times them.
#include <tegula/tile.hpp>

using namespace tegula::tile;
using tegula::float8_e4m3_t;
using tegula::int8_t;

enum class Form {
  plain,
  cast,        // both operands are cast to their own type
  named,       // both have their type written out
  reshaped,    // both gain an axis
  shifted,     // both are loaded at element offsets
  added,       // sums += a * b
  computed_a,  // max(a, 0)
  computed_b,  // max(b, 0)
  gathered,    // a's rows are listed
  pointed,     // the same, by a tile of pointers
  b_by_rows,   // c = a * b
  tf32,        // floats are rounded
};

template <Form F, int M, int N, int K, class T, class Sums>
TEGULA_DEVICE void add_step(tensor_span<const T, 2> a, tensor_span<const T, 2> b, const auto& rows,
                            int row, int column, int k, Sums& sums) {
  const partition_view a_tiles(a, shape<M, K>{});
  const partition_view b_tiles(b, shape<N, K>{});
  const auto x = a_tiles.load_masked(row, k);
  const auto w = b_tiles.load_masked(column, k);
  if constexpr (F == Form::cast) {
    sums = mma(element_cast<T>(x), element_cast<T>(transpose(w)), sums);
  } else if constexpr (F == Form::named) {
    const tile<T, shape<M, K>> left = x;
    const tile<T, shape<N, K>> right = w;
    sums = mma(left, transpose(right), sums);
  } else if constexpr (F == Form::reshaped) {
    sums =
        reshape<shape<M, N>>(mma(reshape<shape<1, M, K>>(x), transpose(reshape<shape<1, N, K>>(w)),
                                 reshape<shape<1, M, N>>(sums)));
  } else if constexpr (F == Form::shifted) {
    sums =
        mma(a_tiles.load_at(row * M, k * K), transpose(b_tiles.load_at(column * N, k * K)), sums);
  } else if constexpr (F == Form::added) {
    sums += matmul(x, transpose(w));
  } else if constexpr (F == Form::computed_a) {
    sums = mma(max(x, static_cast<T>(0.0F)), transpose(w), sums);
  } else if constexpr (F == Form::computed_b) {
    sums = mma(x, transpose(max(w, static_cast<T>(0.0F))), sums);
  } else if constexpr (F == Form::gathered) {
    const gather_scatter_view listed(a, shape<M, K>{}, integral_constant<0>{});
    sums = mma(listed.load_masked(rows, k * K), transpose(w), sums);
  } else if constexpr (F == Form::pointed) {
    const auto along = iota<tile<int, shape<K>>>() + k * K;
    const auto is_inside = rows >= 0 && rows < a.extent(0) && along < a.extent(1);
    sums = mma(load_masked(a.data() + rows * a.stride(0) + along, is_inside), transpose(w), sums);
  } else if constexpr (F == Form::b_by_rows) {
    sums = mma(x, partition_view(b, shape<K, N>{}).load_masked(k, column), sums);
  } else if constexpr (F == Form::tf32) {
    sums = mma(element_cast<tfloat32_t>(x), transpose(element_cast<tfloat32_t>(w)), sums);
  } else {
    sums = mma(x, transpose(w), sums);
  }
}

template <Form F, int M>
TEGULA_DEVICE auto rows_of(tensor_span<const int, 1> order, int row) {
  const auto list = partition_view(order, shape<M>{}).load_masked(row);
  if constexpr (F == Form::pointed) {
    return tile<int, shape<M, 1>>(reshape<shape<M, 1>>(list));
  } else {
    return list;
  }
}

template <Form F, class T, class Result, int M, int N, int K>
TEGULA_DEVICE void on_spans(tensor_span<const T, 2> a, tensor_span<const T, 2> b,
                            tensor_span<const int, 1> order, tensor_span<Result, 2> c) {
  const partition_view c_tiles(c, shape<M, N>{});
  for (const auto [batch, row, column] : grouped_order(c_tiles)) {
    const auto rows = rows_of<F, M>(order, row);
    auto sums = zeros<tile<decltype(+T{} * 1), shape<M, N>>>();
    for (const int k : irange(0, ceildiv(static_cast<int>(a.extent(1)), K)))
      add_step<F, M, N, K>(a, b, rows, row, column, k, sums);
    c_tiles.store_masked(element_cast<Result>(sums), row, column);
  }
}

// For matrices with no gaps between their rows.
template <Form F, class T, class Result, int M, int N, int K>
TEGULA_DEVICE void on_pointers(const T* a, const T* b, const int* order, Result* c, int m, int n,
                               int k) {
  const auto b_extents = F == Form::b_by_rows ? extents{k, n} : extents{n, k};
  on_spans<F, T, Result, M, N, K>(tensor_span(a, extents{m, k}), tensor_span(b, b_extents),
                                  tensor_span(order, extents{m}), tensor_span(c, extents{m, n}));
}
