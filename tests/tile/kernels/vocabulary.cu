// Each kernel stores many results, one after another and each in row-major order. All are
// templates, so that only the one that is asked for is compiled.
#include <tegula/tile.hpp>

namespace ct = tegula::tile;
using namespace tegula::tile;
using tegula::int64_t;
using tegula::uint64_t;

template <class T>
struct Results {
  T* next;

  template <class Values>
  __tile__ void append(const Values& values) {
    if constexpr (requires { typename Values::shape_type; }) {
      using Shape = typename Values::shape_type;
      store(next + iota<tile<int, Shape>>(), element_cast<T>(values));
      next += Shape::dims.size();
    } else {
      store(next++, values);
    }
  }

  __tile__ void append_all(const auto&... values) { (append(values), ...); }
};

template <class T, int... Extents>
__tile__ auto first_of(const float* in) {
  return element_cast<T>(load(in + iota<tile<int, shape<Extents...>>>()));
}

// The first tile of floats lies as mma's sums do.
template <class T, int Rows, int Columns>
__tile_global__ void moves(const float* in, float* out, int one) {
  const tile<T, shape<Rows, Columns>> x = first_of<T, Rows, Columns>(in);
  const auto y = first_of<T, Rows, Columns>(in + 1);
  const auto cube = reshape<shape<2, Rows / 2, Columns>>(y);
  Results<float>{out}.append_all(
      partial_sum<0>(x), partial_sum(x, 1_ic), partial_sum<-1>(transpose(y)), cat<0>(x, y),
      cat(y, x, -1_ic), interleave(x, y), interleave<0>(x, y),
      extract(x, shape<Rows / 2, Columns / 4>{}, one, 2 * one),
      extract<shape<Rows, Columns / 2>>(y, 0, one),
      extract(reshape<shape<Rows, Columns, 2>>(interleave(x, y)), shape<Rows, Columns, 1>{}, 0, 0,
              one),
      permute(cube, dimension_map{2_ic, 0_ic, 1_ic}), permute<dimension_map<0, 2, 1>>(cube),
      broadcast<shape<2, Rows, Columns>>(sum(x, 1_ic)),
      static_cast<float>(extract(x, shape<1, 1>{}, Rows - 1, one)));
}

template <class = void>
__tile_global__ void five_axes(const float* in, float* out, int depth) {
  const tensor_span span{in, extents<int, 3, 2, dynamic_extent, 3, 5>{depth}};
  const auto x =
      partition_view{span, shape{2_ic, 2_ic, 4_ic, 4_ic, 8_ic}}.load_masked(1, 0, 0, 0, 0);
  const auto y = partition_view{span, shape<2, 1, 1, 1, 1>{}}.load(0, 1, 2, 1, 3);
  const auto result = permute(x + y - sum<0>(x), dimension_map<4, 3, 2, 1, 0>{});
  const tensor_span by_columns{out, layout_left_mapping{shape<8, 4, 4, 2, 2>{}}};
  partition_view{by_columns, shape<8, 4, 4, 2, 2>{}}.store(result, 0, 0, 0, 0, 0);
}

template <class = void>
__tile_global__ void shifted(tensor_span<const float, 2> in, tensor_span<float, 2> out,
                             int64_t from_row, int64_t from_column, int to_row, int to_column) {
  const shape<8, 16> piece;
  const auto x = partition_view(in, piece, -7).load_at(from_row, from_column);
  partition_view(out, piece).store_at(x, to_row, to_column);
}

// `in` starts with 3, -2, 0, 5.
template <class = void>
__tile_global__ void names(const float* __restrict__ in, float* __restrict__ out, int eight) {
  static_assert(0x1F_ic == 31 && 0b101_ic == 5 && 017_ic == 15 && 5'000'000'000_ic == 5000000000);
  in = ct::assume_aligned(in, 16_ic);
  eight = assume_bounded(assume_divisible<4>(eight), 0_ic, 8_ic);
  const auto x = assume_blocked(first_of<int, 4>(in), shape<1>{});
  const auto f = element_cast<float>(x);
  const auto with_nan = select(x == 0, NAN, f);
  const partition_view three(tensor_span(in, extents<uint32_t, 3>{}), shape<4>{});
  const partition_view each(tensor_span(in, extents{4}), shape<1>{});
  const tile<int, shape<>> total = reshape<shape<>>(sum<0>(x));
  const std::conditional_t<std::is_same_v<int, float>, void, std::size_t> count = total;
  const auto square = reshape<shape<2, 2>>(element_cast<__half>(x));
  static_assert(requires(double wide) { __nv_bfloat16{wide}; });
  Results<float>{out}.append_all(
      ceildiv(x, 2), floordiv(x, -2_ic), remainder(f, 2), mulhi(x, 0x7fffffff), add(x, 1),
      sub(1, x), mul(x, x), div(x, 2), fma(f, 2, x), max(with_nan, 1, propagate_nan_t{}),
      min(with_nan, 1), isinf(1 / f), element_bitcast<int>(f) >> 23,
      three.template load_masked<view_padding::negative_inf>(0),
      three.load_masked(view_padding_nan_t{}, 0), partial_prod<0>(x + 1), matmul(square, square),
      ones<tile<__nv_bfloat16, shape<2>>>(), prod(x + 1, 0_ic), reduce_max(with_nan, 0_ic),
      reduce_min(with_nan, 0_ic, propagate_nan_t{}), all_of<0>(x), any_of(x > 4, 0_ic),
      reduce_bitand<0>(x | 8), reduce_bitor<0>(x), reduce_bitxor<0>(x), count + eight,
      each.load(total / 2), static_cast<float>(each.load(1)), ct::load(in + 3), ct::max(count, 7),
      ct::rsqrt(4.0F), ceildiv(eight, 3), select(eight > 9, 1, 2), reshape(eight, shape<1>{}),
      exp2(-130.0F, round_subnormals_to_zero_t{}), exp2(f, round_subnormals_to_zero_t{}),
      div(f, 4, round_approximate_t{}, round_subnormals_to_zero_t{}));
}

template <rounding_mode Mode>
__tile__ void round_in_mode(Results<float>& results, auto x, auto y, auto z) {
  results.append_all(add<Mode>(x, y), sub<Mode>(x, y), mul<Mode>(x, y), div<Mode>(x, y),
                     fma<Mode>(x, y, z), sqrt<Mode>(x));
}

template <class = void>
__tile_global__ void roundings(const float* in, float* out) {
  const auto x = first_of<float, 256>(in);
  const auto y = first_of<float, 256>(in + 256);
  const auto z = first_of<float, 256>(in + 512);
  Results<float> results{out};
  round_in_mode<rounding_mode::round_ties_to_even>(results, x, y, z);
  round_in_mode<rounding_mode::round_toward_zero>(results, x, y, z);
  round_in_mode<rounding_mode::round_toward_negative>(results, x, y, z);
  round_in_mode<rounding_mode::round_toward_positive>(results, x, y, z);
  results.append(mul(x, y, round_ties_to_even_t{}, round_subnormals_to_zero_t{}));
}

template <class = void>
__tile_global__ void more_math(const float* in, float* out, const int64_t* wide,
                               int64_t* products) {
  const auto x = first_of<float, 4>(in);
  Results<float>{out}.append_all(tan(x), sinh(x), cosh(x), atan2(x, -2), exp(x, round_full_t{}),
                                 tanh(x, round_approximate_t{}),
                                 rsqrt(x * x + 1, round_subnormals_to_zero_t{}));
  const auto a = load(wide + iota<tile<int, shape<8, 1>>>());
  const auto b = transpose(a);
  Results<int64_t>{products}.append_all(
      mulhi(a, b), mulhi(element_cast<uint64_t>(a), element_cast<uint64_t>(b)));
}

// Each block updates every group of four places. The small tiles have copies in many threads.
template <class T>
__tile__ void update_all(T* places, int block) {
  const auto index = iota<tile<int, shape<4>>>();
  const auto values = element_cast<T>((index - 2) * (block + 1));
  atomic_add(places + iota<tile<int, shape<512>>>() % 4, 1);
  atomic_sub_masked(places + 4 + index, values, index != 1);
  atomic_min(places + 8 + index, values, memory_order_relaxed_t{}, thread_scope_device_t{});
  atomic_max<memory_order::relaxed>(places + 12 + index, values);
}

template <class = void>
__tile_global__ void updates(int* ints, int64_t* longs, float* floats, double* doubles,
                             half_t* halves, unsigned* bits) {
  const int block = bid().x;
  update_all(ints, block);
  update_all(longs, block);
  update_all(floats, block);
  update_all(doubles, block);
  update_all(halves, block);
  atomic_and(bits, ~(1U << block));
  atomic_or(bits + 1, 1U << block);
  atomic_xor(bits + 2, 3U << block);
  atomic_max(bits + 3, 1U << (29 + block));
}

// Each block takes a ticket and leaves a tile. The last one adds them up.
template <class T>
__tile_global__ void last_block_sums(T* counter, T* parts, T* out) {
  const auto index = iota<tile<int, shape<64>>>();
  store(parts + 64 * bid().x + index, index * (bid().x + 1));
  const int ticket = atomic_add<memory_order::acq_rel, thread_scope::device>(counter, 1);
  if (ticket != num_blocks().x - 1) return;
  auto total = zeros<tile<int, shape<64>>>();
  for (const int block : irange(0, num_blocks().x)) total += load(parts + 64 * block + index);
  const auto some = parts + iota<tile<int, shape<4>>>();
  Results<int> results{out};
  results.append(total);
  // The whole block must see what one thread found.
  results.append(atomic_xchg(some, 7 + iota<tile<int, shape<4>>>()) +
                 zeros<tile<int, shape<64, 4>>>());
  results.append(atomic_compare_exchange(some, 8, -1));
  atomic_store<memory_order::release>(parts + 3, 20);
  results.append(atomic_load_masked(some, some != parts, memory_order_acquire_t{}));
}

template <class = void>
__tile_global__ void counts_once(int* counts) {
  atomic_add(counts, 1);
  atomic_add(counts + 1 + iota<tile<int, shape<128, 8>>>() % 2, 1);
}

template <class = void>
__tile_global__ void prints() {
  print(iota<tile<int, shape<2, 2, 2>>>() - 1);
  print(transpose(element_cast<half_t>(iota<tile<int, shape<2, 2>>>()) / 4));
}
