#include <tegula/tile.hpp>

using namespace tegula::tile;

using Piece = shape<32, 32>;

// (a, b) becomes (a - b, transposed a + b), and the third tile is read after the first is written.
template <class In, class Out>
void butterfly(const In& in, const Out& out) {
  const auto a = in.load(0, 0);
  auto b = in.load(1, 0);
  out.store(a - b, 0, 0);
  b = b + a;
  out.store(transpose(b), 1, 0);
  out.store(transpose(in.load(0, 0)), 2, 0);
}

void on_spans(tensor_span<const float, 2> in, tensor_span<float, 2> out) {
  butterfly(partition_view(in, Piece{}), partition_view(out, Piece{}));
}

void on_pointers(const float* in, float* out) {
  on_spans(tensor_span(in, shape<96, 32>{}), tensor_span(out, shape<96, 32>{}));
}

void on_one_span(tensor_span<const float, 2> /*unused*/, tensor_span<float, 2> both) {
  on_spans(both, both);
}

void adds_atomically(int* count) { atomicAdd(count, 1); }

void adds_plainly(int* count) { *count += 1; }

__noinline__ void increment(int* count) { ++*count; }

void adds_in_a_call(int* count) { increment(count); }

void prints(int* /*count*/) { printf("once %d\n", bid().x); }

void stores_past_the_end(tensor_span<float, 1> out) {
  partition_view(out, shape<64>{}).store(zeros<tile<float, shape<64>>>(), 1);
}

void loads_past_the_end(tensor_span<float, 1> out) {
  const partition_view tiles(out, shape<64>{});
  tiles.store(tiles.load(1), 0);
}

void scalar_maths(tensor_span<float, 1> out, float x) {
  const float y = rsqrt(x) + exp(x - 4) + sqrt(x) + abs(-x) + floorf(x + 0.5F) + pow(x, 2) +
                  __expf(0) + max(x, 1.0) + abs(-2) + __popc(7) + isnan(x) + log2f(x);
  partition_view(out, shape<1>{}).store(full<tile<float, shape<1>>>(y), 0);
}
