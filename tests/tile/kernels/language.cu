// Each kernel stores several results, as the matrices of one tensor.
#include <tegula/tile.hpp>

using namespace tegula::tile;
using tegula::int64_t;
using tegula::int8_t;

using In = tensor_span<const float, 2>;
using Out = tensor_span<float, 3>;

// Stores each tile that it is given, as floats, in the next matrix.
template <int Rows, int Columns>
struct Results {
  Out out;
  int next = 0;

  TEGULA_DEVICE void add(const auto& values) {
    const shape<1, Rows, Columns> matrix;
    partition_view(out, matrix)
        .store_masked(reshape(element_cast<float>(values), matrix), next++, 0, 0);
  }

  TEGULA_DEVICE void add_all(const auto&... values) { (add(values), ...); }
};

template <class T>
TEGULA_DEVICE void arithmetic(In a, In b, Out out) {
  const shape<8, 32> all;
  const auto x = element_cast<T>(partition_view(a, all).load_masked(0, 0));
  const auto y = element_cast<T>(partition_view(b, all, 1).load_masked(0, 0));
  const auto i = element_cast<int>(x);
  const auto j = element_cast<int64_t>(abs(y)) + 1;
  auto z = x;
  z += y;
  z *= 3;
  Results<8, 32>{out}.add_all(x + y, x - y, x * y, x / 2, 7 - x, -x, z, max(x, y), min(x, 1), x < y,
                              x >= 0 && y != 2, x == y || !(x > -3), select(x <= y, x, 9), i % j,
                              i / j, (i & 6) | (j << 3), ~i ^ (j >> 1), ~(x < y));
}

template <class T>
TEGULA_DEVICE void math(In a, Out out) {
  const auto x = element_cast<T>(partition_view(a, shape<2, 64>{}).load_masked(0, 0));
  Results<2, 64>{out}.add_all(floor(x), ceil(x), sqrt(x), rsqrt(x), exp(x), exp2(x), log(x),
                              log2(x), sin(x), cos(x), tanh(x), erf(x), pow(abs(x), x),
                              isnan(sqrt(x)), sigmoid(x));
}

template <int Rows, int Columns>
TEGULA_DEVICE void broadcasts(In a, Out out) {
  using Whole = tile<float, shape<Rows, Columns>>;
  const auto column = partition_view(a, shape<Rows, 1>{}).load_masked(0, 2);
  const auto row = partition_view(a, shape<1, Columns>{}).load_masked(1, 0);
  const Whole x = partition_view(a, shape<Rows, Columns>{}).load_masked(0, 0);
  const auto counts = iota<tile<int, shape<Columns>>>();
  Results<Rows, Columns>{out}.add_all(column * row, x - column, element_cast<half_t>(row) + x,
                                      x + counts, iota<Whole>(), full<Whole>(2.5F) + zeros<Whole>(),
                                      select(counts < 3, column, row));
}

// A tile that is named by its type lies otherwise than a load does.
template <class T, int Rows, int Columns>
TEGULA_DEVICE void reductions(In a, Out out) {
  const auto x = element_cast<T>(partition_view(a, shape<Rows, Columns>{}).load(0, 0));
  const tile<T, shape<Rows, Columns>> y = x;
  Results<Rows, Columns> results{out};
  results.add_all(x + sum<0>(x), x + sum<1>(y), y + max<-2>(y), y + min<-1>(x),
                  x + sum<0>(sum<1>(x > 0)), x + transpose(sum<0>(transpose(x))));
}

// The tensor has 2 x 3 matrices, and the tile overhangs it along every axis but the first.
template <int = 0>
TEGULA_DEVICE void four_axes(tensor_span<const float, 4> a, tensor_span<float, 4> out) {
  const shape<2, 4, 16, 8> all;
  const auto x = partition_view(a, all).load_masked(0, 0, 0, 0);
  const auto y = x + 10 * sum<0>(x) + 100 * sum<1>(x);
  partition_view(out, shape<2, 4, 8, 16>{}).store_masked(transpose(y), 0, 0, 0, 0);
}

template <class T, int Rows, int Columns>
TEGULA_DEVICE void rearrangements(In a, Out out) {
  const auto x = element_cast<T>(partition_view(a, shape<Rows, Columns>{}).load(0, 0));
  const auto flat = reshape<shape<Rows * Columns>>(transpose(x));
  Results<Rows, Columns>{out}.add_all(flat, x + reshape<shape<Rows, Columns>>(flat));
}

// Static extents on a pointer. Each access sees those before it, whichever threads made them.
template <int Size>
TEGULA_DEVICE void in_source_order(float* __restrict__ data, int rounds) noexcept {
  const tensor_span matrix(data, layout_right_mapping(shape<Size, Size>{}));
  const partition_view whole(matrix, shape<Size, Size>{});
  const partition_view rows(matrix, shape<1, Size>{});
  for (const int round : irange(0, 2 * rounds, 2)) {
    const auto before = whole.load(0, 0);
    rows.store(zeros<tile<float, shape<1, Size>>>(), 0, 0);
    whole.store(transpose(before), 0, 0);
    rows.store(rows.load(round, 0) + 1, round, 0);
  }
}

// out[targets[i]] = table[sources[i]], where those are in range. The gather's padding is -1.
template <int Size>
TEGULA_DEVICE void gather_and_scatter(const float* table, tensor_span<const int, 1> sources,
                                      tensor_span<const int, 1> targets, float* out, int count) {
  const auto from = partition_view(sources, shape<Size>{}, -1).load_masked(bid().x);
  const auto to = partition_view(targets, shape<Size>{}, -1).load_masked(bid().x);
  store_masked(out + to, load_masked(table + from, from >= 0 && from < count, -1), to >= 0);
}

// Each block leaves its place and the grid's size, as decimal digits.
template <int = 0>
TEGULA_DEVICE void grid_places(Out out) {
  const auto [x, y, z] = bid();
  const index3 size = num_blocks();
  const int digits = ((((size.z * 10 + size.y) * 10 + size.x) * 10 + z) * 10 + y) * 10 + x;
  partition_view(out, shape<1, 1, 1>{}).store(full<tile<float, shape<1, 1, 1>>>(digits), z, y, x);
}

template <int = 0>
TEGULA_DEVICE void count_steps(tensor_span<float, 1> out, int first, int end, int step) {
  auto count = zeros<tile<float, shape<1>>>();
  for ([[maybe_unused]] const int i : irange(first, end, step)) count += 1;
  partition_view(out, shape<1>{}).store(count, 0);
}

template <int = 0>
TEGULA_DEVICE void count_visits(Out counts, int group) {
  const partition_view elements(counts, shape<1, 1, 1>{});
  for (const auto [batch, row, column] : grouped_order(elements, group)) {
    elements.store(elements.load(batch, row, column) + 1, batch, row, column);
  }
}

template <int = 0>
TEGULA_DEVICE void with_policies(In a, tensor_span<float, 2> out) {
  const shape<32, 32> all;
  const auto x = partition_view(a, all).with(access_property::persisting{}).load_masked(0, 0);
  const auto y = partition_view(a, all).load_masked(0, 0);
  partition_view(out, all).with({access_property::streaming{}, 0.5F}).store_masked(x + y, 0, 0);
}
