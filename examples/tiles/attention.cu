// Causal attention over sequences of any lengths. The tensors are (tokens, heads, Width), sequence
// s has the tokens from starts[s] to starts[s + 1], and several query heads may share one of k and
// v. The grid is (tiles of Queries in the longest sequence, query heads, sequences).
#include <tegula/tile.hpp>

using namespace tegula::tile;

template <class T, int Width, int Queries, int Keys>
TEGULA_DEVICE void attention(tensor_span<const T, 3> q, tensor_span<const T, 3> k,
                             tensor_span<const T, 3> v, tensor_span<const int, 1> starts,
                             tensor_span<T, 3> out, float scale) {
  const partition_view bounds(starts, shape<1>{});
  const int first = bounds.load(bid().z);
  const int length = static_cast<int>(bounds.load(bid().z + 1)) - first;
  // The tiles with the most keys start first.
  const int row = num_blocks().x - 1 - bid().x;
  if (row * Queries >= length) return;

  // One head of this sequence, as a matrix.
  const auto matrix = [&](auto all, int head) {
    const layout_strided_mapping<2> mapping(extents{length, Width},
                                            strides{all.stride(0), all.stride(2)});
    return tensor_span(all.data() + first * all.stride(0) + head * all.stride(1), mapping);
  };
  const int shared_head = bid().y / static_cast<int>(q.extent(1) / k.extent(1));
  const partition_view keys(matrix(k, shared_head), shape<Keys, Width>{});
  const partition_view values(matrix(v, shared_head), shape<Keys, Width>{});
  const shape<Queries, Width> rows;
  const auto queries = partition_view(matrix(q, bid().y), rows).load_masked(row, 0);

  // For each query: its greatest score so far, and its sums of weights and of weighted values.
  auto peak = full<tile<float, shape<Queries, 1>>>(-infinity);
  auto total = zeros<tile<float, shape<Queries, 1>>>();
  auto sums = zeros<tile<float, shape<Queries, Width>>>();
  const float factor = scale * 1.44269504F;  // for exp2; it must be positive
  for (const int j : irange(0, ceildiv(min(length, (row + 1) * Queries), Keys))) {
    auto scores = matmul(queries, transpose(keys.load_masked(j, 0)));
    if ((j + 1) * Keys > row * Queries) {
      const auto query = iota<tile<int, shape<Queries, 1>>>() + row * Queries;
      scores = select(iota<tile<int, shape<Keys>>>() + j * Keys <= query, scores, -infinity);
    }
    const auto next_peak = max(peak, max<1>(scores) * factor);
    const auto weights = exp2(scores * factor - next_peak, round_subnormals_to_zero_t{});
    const auto fade = exp2(peak - next_peak);
    total = total * fade + sum<1>(weights);
    sums = mma(element_cast<T>(weights), values.load_masked(j, 0), sums * fade);
    peak = next_peak;
  }
  partition_view(matrix(out, bid().y), rows)
      .store_masked(element_cast<T>(sums * (1 / total)), row, 0);
}
