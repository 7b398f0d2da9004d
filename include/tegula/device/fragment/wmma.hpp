// Fragments and their operations. Include <tegula/wmma.hpp>.
//
// Every lane of a warp must call each function whose name ends in _sync, with the same arguments.
#pragma once

#include <tegula/device/fragment/wmma_algebra.hpp>
#include <tegula/device/fragment/wmma_names.hpp>

namespace tegula::fragment {

template <class T, class... Choices>
inline constexpr bool is_among = (detail::is_same<T, Choices> || ...);

// What an element type is to the atoms. The vendors' types have the bits of ours.
template <class T>
using AtomInput = detail::conditional<
    detail::is_same<T, __half>, half_t,
    detail::conditional<is_among<T, __nv_bfloat16, __hip_bfloat16>, bfloat16_t, T>>;

template <class T>
inline constexpr bool is_fnuz = is_among<T, float8_e4m3_fnuz_t, float8_e5m2_fnuz_t>;

template <class T>
inline constexpr bool is_atom_input = is_among<T, half_t, bfloat16_t, tf32, float, double, int8_t,
                                               uint8_t, float8_e4m3_t, float8_e5m2_t> ||
                                      (is_fnuz<T> && arch::is_amd);

template <class T, class U>
inline constexpr bool can_multiply =
    detail::is_same<T, U> || (is_among<T, int8_t, uint8_t> && is_among<U, int8_t, uint8_t>) ||
    (is_among<T, float8_e4m3_t, float8_e5m2_t> && is_among<U, float8_e4m3_t, float8_e5m2_t>) ||
    (is_fnuz<T> && is_fnuz<U>);

template <class Layout>
using OtherLayout = detail::conditional<
    detail::is_same<Layout, wmma::row_major>, wmma::col_major,
    detail::conditional<detail::is_same<Layout, wmma::col_major>, wmma::row_major, void>>;

// A fragment's view of a matrix in memory. B's tiling is that of its transpose.
template <class Fragment, class Layout>
using MatrixFor = MatrixInMemory<typename Fragment::Tiling, typename Fragment::element_type,
                                 detail::is_same<Layout, wmma::row_major> != Fragment::is_b>;

template <class Fragment>
using OwnMatrixFor = MatrixFor<Fragment, typename Fragment::layout_type>;

template <class Fragment>
concept HasLayout = !detail::is_same<typename Fragment::layout_type, void>;

}  // namespace tegula::fragment

namespace tegula::wmma {

inline constexpr int warp_size = arch::warp_size;

// rocWMMA's name for it, which is right on NVIDIA GPUs too.
struct Constants {
  static constexpr uint32_t AMDGCN_WAVE_SIZE = warp_size;  // NOLINT(readability-identifier-naming)
};

// A warp's part of D (M x N) = A (M x K) * B (K x N) + C, spread over the registers of its lanes.
// `Layout` is that of the matrix in memory. An accumulator may leave it to each load and store.
template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static constexpr bool is_a = detail::is_same<Use, matrix_a>;
  static constexpr bool is_b = detail::is_same<Use, matrix_b>;
  static constexpr bool is_accumulator = detail::is_same<Use, accumulator>;
  static_assert(is_a || is_b || is_accumulator,
                "A fragment's first argument is matrix_a, matrix_b or accumulator.");
  static_assert(tegula::fragment::is_among<Layout, row_major, col_major> ||
                    (is_accumulator && detail::is_same<Layout, void>),
                "A fragment of A or B needs a layout: add row_major or col_major.");
  static_assert(is_accumulator || tegula::fragment::is_atom_input<tegula::fragment::AtomInput<T>>,
                "A and B hold half_t, bfloat16_t, precision::tf32, float, double, int8_t, uint8_t, "
                "float8_e4m3_t or float8_e5m2_t, and on AMD GPUs the fnuz types.");

  using element_type = tegula::fragment::Stored<T>;
  using storage_element_type = element_type;
  using layout_type = Layout;
  using Tiling = tegula::fragment::Tiling<
      detail::conditional<is_accumulator, tegula::fragment::SumBlock,
                          tegula::fragment::OperandBlock<tegula::fragment::AtomInput<T>, K>>,
      is_b ? N : M, is_accumulator ? N : K>;

  static constexpr int rows = is_b ? K : M;
  static constexpr int columns = is_a ? K : N;
  static constexpr int num_elements = Tiling::size;
  static constexpr int num_storage_elements = num_elements;

  // This lane's elements.
  alignas(16) element_type x[num_elements];

  TEGULA_DEVICE element_type& operator[](int index) { return x[index]; }

  TEGULA_DEVICE const element_type& operator[](int index) const { return x[index]; }

  TEGULA_HOST_DEVICE static constexpr int size() { return num_elements; }

  // Where x[index] of that lane stands in the fragment's matrix.
  TEGULA_HOST_DEVICE static constexpr Coordinate coordinate(int lane, int index) {
    const Coordinate at = Tiling::coordinate(lane, index);
    return is_b ? tegula::fragment::transposed(at) : at;
  }

  // The same for the calling lane.
  TEGULA_DEVICE static int row(int index) { return coordinate(arch::lane_in_warp(), index).row; }

  TEGULA_DEVICE static int column(int index) {
    return coordinate(arch::lane_in_warp(), index).column;
  }
};

template <class Fragment>
TEGULA_DEVICE void fill_fragment(Fragment& part, const typename Fragment::element_type& value) {
  TEGULA_UNROLL
  for (int i = 0; i < Fragment::num_elements; ++i) part.x[i] = value;
}

// Cooperative loads and stores: `warps` warps move one matrix together, and this is number `warp`.
// A load sets only this warp's share of the elements, which a store with the same numbers writes.

template <tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void load_matrix_coop_sync(Fragment& part,
                                         const typename Fragment::element_type* data,
                                         size_t leading, uint32_t warp, uint32_t warps) {
  tegula::fragment::OwnMatrixFor<Fragment>(data, leading).load(part.x, {warp, warps});
}

template <tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void store_matrix_coop_sync(typename Fragment::element_type* data,
                                          const Fragment& part, size_t leading, uint32_t warp,
                                          uint32_t warps) {
  tegula::fragment::OwnMatrixFor<Fragment>(data, leading).store(part.x, {warp, warps});
}

template <uint32_t Warps, tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void load_matrix_coop_sync(Fragment& part,
                                         const typename Fragment::element_type* data,
                                         size_t leading, uint32_t warp) {
  load_matrix_coop_sync(part, data, leading, warp, Warps);
}

template <uint32_t Warps, tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void store_matrix_coop_sync(typename Fragment::element_type* data,
                                          const Fragment& part, size_t leading, uint32_t warp) {
  store_matrix_coop_sync(data, part, leading, warp, Warps);
}

// `data` is in global or shared memory, and `leading` counts the elements from one row of a
// row-major matrix to the next, or from one column of a column-major one. Neither needs alignment.

template <tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void load_matrix_sync(Fragment& part, const typename Fragment::element_type* data,
                                    size_t leading) {
  load_matrix_coop_sync(part, data, leading, 0, 1);
}

template <tegula::fragment::HasLayout Fragment>
TEGULA_DEVICE void store_matrix_sync(typename Fragment::element_type* data, const Fragment& part,
                                     size_t leading) {
  store_matrix_coop_sync(data, part, leading, 0, 1);
}

template <class Fragment>
TEGULA_DEVICE void load_matrix_sync(Fragment& part, const typename Fragment::element_type* data,
                                    size_t leading, layout_t layout) {
  if (layout == mem_row_major) {
    tegula::fragment::MatrixFor<Fragment, row_major>(data, leading).load(part.x, {});
  } else {
    tegula::fragment::MatrixFor<Fragment, col_major>(data, leading).load(part.x, {});
  }
}

template <class Fragment>
TEGULA_DEVICE void store_matrix_sync(typename Fragment::element_type* data, const Fragment& part,
                                     size_t leading, layout_t layout) {
  if (layout == mem_row_major) {
    tegula::fragment::MatrixFor<Fragment, row_major>(data, leading).store(part.x, {});
  } else {
    tegula::fragment::MatrixFor<Fragment, col_major>(data, leading).store(part.x, {});
  }
}

// d = a * b + c, where d may be c. Sums are float, double or int32_t, and are rounded to a narrower
// accumulator once, at the end. An integer sum wraps around unless `saturate` is set.
template <int M, int N, int K, class D, class A, class B, class C, class DLayout, class ALayout,
          class BLayout, class CLayout>
TEGULA_DEVICE void mma_sync(fragment<accumulator, M, N, K, D, DLayout>& d,
                            const fragment<matrix_a, M, N, K, A, ALayout>& a,
                            const fragment<matrix_b, M, N, K, B, BLayout>& b,
                            const fragment<accumulator, M, N, K, C, CLayout>& c,
                            bool saturate = false) {
  using T = tegula::fragment::AtomInput<A>;
  using U = tegula::fragment::AtomInput<B>;
  using Sum = tegula::fragment::SumOf<T>;
  constexpr bool is_integer = detail::is_same<Sum, int32_t>;
  static_assert(tegula::fragment::can_multiply<T, U>,
                "A and B need one type, except that int8_t goes with uint8_t and the FP8 types go "
                "with each other.");
  static_assert(detail::is_same<Sum, float>
                    ? !detail::is_same<C, int32_t> && !detail::is_same<D, int32_t>
                    : detail::is_same<C, Sum> && detail::is_same<D, Sum>,
                "Accumulate 8-bit integers in int32_t, double in double, and the rest in float.");

  fragment<accumulator, M, N, K, Sum> sums;
  TEGULA_UNROLL
  for (int i = 0; i < sums.size(); ++i) {
    sums[i] = is_integer && saturate ? 0 : static_cast<Sum>(c[i]);
  }
  tegula::fragment::multiply_fragments<T, U, M, N, K>(sums.x, a.x, b.x);
  TEGULA_UNROLL
  for (int i = 0; i < sums.size(); ++i) {
    if constexpr (is_integer) {
      constexpr int64_t most = 0x7fffffff;
      const int64_t exact = int64_t{sums[i]} + c[i];
      if (saturate) sums[i] = static_cast<Sum>(detail::max(detail::min(exact, most), -most - 1));
    }
    d[i] = static_cast<D>(sums[i]);
  }
}

// The transpose, in the other layout, so that it still describes the same memory. A becomes B and
// B becomes A, which costs nothing. An accumulator's lanes exchange elements, so all must call it.
template <class Use, int M, int N, int K, class T, class Layout>
TEGULA_DEVICE auto apply_transpose(const fragment<Use, M, N, K, T, Layout>& part) {
  using Part = fragment<Use, M, N, K, T, Layout>;
  using OtherUse = detail::conditional<Part::is_a, matrix_b,
                                       detail::conditional<Part::is_b, matrix_a, accumulator>>;
  fragment<OtherUse, N, M, K, T, tegula::fragment::OtherLayout<Layout>> result;
  if constexpr (Part::is_accumulator) {
    tegula::fragment::transpose_sums<typename Part::Tiling::Block, M, N>(result.x, part.x);
  } else {
    result = detail::bit_cast<decltype(result)>(part);
  }
  return result;
}

// The same matrix, to be stored in another layout. It costs nothing.
template <class NewLayout, class Use, int M, int N, int K, class T, class Layout>
TEGULA_DEVICE auto apply_data_layout(const fragment<Use, M, N, K, T, Layout>& part) {
  return detail::bit_cast<fragment<Use, M, N, K, T, NewLayout>>(part);
}

template <class Fragment>
using apply_transpose_t = decltype(apply_transpose(Fragment()));

template <class Fragment, class NewLayout>
using apply_data_layout_t = decltype(apply_data_layout<NewLayout>(Fragment()));

// The tensor cores ignore a float's low 13 bits. This rounds to the nearest value without them.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
TEGULA_DEVICE float __float_to_tf32(float value) { return arch::round_to_tf32(value); }

TEGULA_DEVICE void synchronize_workgroup() { arch::sync_block(); }

}  // namespace tegula::wmma
