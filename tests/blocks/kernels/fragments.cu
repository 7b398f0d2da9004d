// Each kernel takes doubles, so that one host function checks every type.
#include <tegula/wmma.hpp>

using namespace tegula::wmma;
using tf32 = precision::tf32;
using e4m3 = float8_e4m3_t;
using e5m2 = float8_e5m2_t;

constexpr int pitch = 64;   // of the matrices of doubles, which are row-major
constexpr int room = 8192;  // bytes for one matrix of a fragment's own type

struct Arguments {
  const double* a;
  const double* b;
  double* c;
  char* scratch;  // three rooms; null stands for shared memory
  int offset;     // of a matrix in its room, and between its lines
};

// A matrix of a fragment's type and shape, in memory.
template <class T>
struct Matrix {
  T* data;
  int leading;
  int rows, columns;
  bool is_row_major;

  __device__ T& at(int i) const {
    const int row = i / columns, column = i % columns;
    return data[is_row_major ? row * leading + column : column * leading + row];
  }

  __device__ void read(const double* values) const {
    for (int i = threadIdx.x; i < rows * columns; i += blockDim.x) {
      at(i) = static_cast<T>(values[i / columns * pitch + i % columns]);
    }
    __syncthreads();
  }

  __device__ void write(double* values) const {
    __syncthreads();
    for (int i = threadIdx.x; i < rows * columns; i += blockDim.x) {
      values[i / columns * pitch + i % columns] = at(i);
    }
  }
};

__device__ char* room_of(const Arguments& x, int number) {
  alignas(16) __shared__ char shared[3 * room];
  return (x.scratch != nullptr ? x.scratch : shared) + number * room;
}

template <class Fragment>
__device__ auto matrix_for(
    const Arguments& x, int number,
    bool is_row_major = tegula::detail::is_same<typename Fragment::layout_type, row_major>) {
  using T = typename Fragment::element_type;
  return Matrix<T>{reinterpret_cast<T*>(room_of(x, number)) + x.offset,
                   (is_row_major ? Fragment::columns : Fragment::rows) + x.offset, Fragment::rows,
                   Fragment::columns, is_row_major};
}

template <class Fragment>
__device__ Fragment load(const Arguments& x, int number, const double* values) {
  const auto matrix = matrix_for<Fragment>(x, number);
  matrix.read(values);
  Fragment part;
  load_matrix_sync(part, matrix.data, matrix.leading);
  return part;
}

template <class Fragment>
__device__ void store(const Arguments& x, const Fragment& part) {
  const auto matrix = matrix_for<Fragment>(x, 2);
  store_matrix_sync(matrix.data, part, matrix.leading);
  matrix.write(x.c);
}

// c += a * b. Both layouts of C are used: one to load it, and the other to store it.
template <int M, int N, int K, class T, class ALayout, class BLayout, class Sum = float,
          class U = T>
__device__ void multiply(const Arguments& x, bool saturate = false) {
  const auto a = load<fragment<matrix_a, M, N, K, T, ALayout>>(x, 0, x.a);
  const auto b = load<fragment<matrix_b, M, N, K, U, BLayout>>(x, 1, x.b);
  fragment<accumulator, M, N, K, Sum> c, d;
  const bool by_rows = tegula::detail::is_same<ALayout, row_major>;
  const auto in = matrix_for<decltype(c)>(x, 2, by_rows);
  const auto out = matrix_for<decltype(c)>(x, 2, !by_rows);
  in.read(x.c);
  load_matrix_sync(c, in.data, in.leading, by_rows ? mem_row_major : mem_col_major);
  mma_sync(d, a, b, c, saturate);
  store_matrix_sync(out.data, d, out.leading, by_rows ? mem_col_major : mem_row_major);
  out.write(x.c);
}

using Row = row_major;
using Col = col_major;

// In the order of the test's list.
__global__ void products(int which, Arguments x) {
  if (which-- == 0) multiply<16, 16, 16, int8_t, Row, Col, int32_t>(x, true);
  if (which-- == 0) multiply<16, 16, 16, half, Row, Col>(x);
  if (which-- == 0) multiply<16, 16, 16, half, Col, Row, half>(x);
  if (which-- == 0) multiply<32, 32, 16, bfloat16_t, Row, Row>(x);
  if (which-- == 0) multiply<32, 16, 32, bfloat16_t, Col, Col>(x);
  if (which-- == 0) multiply<16, 16, 16, tf32, Row, Col>(x);
  if (which-- == 0) multiply<16, 16, 16, float, Col, Col>(x);
  if (which-- == 0) multiply<16, 16, 16, double, Row, Row, double>(x);
  if (which-- == 0) multiply<32, 32, 32, uint8_t, Col, Col, int32_t, int8_t>(x);
  if (which-- == 0) multiply<16, 16, 32, e4m3, Row, Col>(x);
  if (which-- == 0) multiply<16, 16, 16, e5m2, Col, Row, float, e4m3>(x);
  if (which-- == 0) multiply<16, 16, 8, tf32, Col, Row>(x);
  if (which-- == 0) multiply<32, 32, 8, half, Row, Col>(x);
#ifdef TEGULA_AMD
  if (which-- == 0) multiply<16, 16, 32, float8_fnuz_t, Row, Col>(x);
  if (which-- == 0) multiply<16, 32, 16, bfloat8_fnuz_t, Row, Row, float, float8_fnuz_t>(x);
  if (which-- == 0) multiply<16, 16, 32, int8_t, Row, Col, int32_t, uint8_t>(x);
#else
  if (which-- == 0) multiply<8, 32, 16, half, Row, Col>(x);
  if (which-- == 0) multiply<32, 8, 16, int8_t, Col, Row, int32_t>(x);
  if (which-- == 0) multiply<8, 8, 4, double, Row, Col, double>(x);
#endif
}

// Writes each element to the place in c that it says it has.
template <class Fragment>
__device__ void scatter(const Arguments& x) {
  const auto part = load<Fragment>(x, 0, x.a);
  for (int i = 0; i < part.num_elements; ++i) {
    x.c[part.row(i) * pitch + part.column(i)] = part.x[i];
  }
}

template <class Fragment>
__device__ void transpose(const Arguments& x) {
  store(x, apply_transpose(load<Fragment>(x, 0, x.a)));
}

// The block's warps carry a to its transpose in c. Each does only a part.
template <class Fragment>
__device__ void cooperate(const Arguments& x) {
  using Result = apply_data_layout_t<apply_transpose_t<Fragment>, typename Fragment::layout_type>;
  const auto in = matrix_for<Fragment>(x, 0);
  const auto out = matrix_for<Result>(x, 2);
  in.read(x.a);
  out.read(x.c);
  Fragment part;
  fill_fragment(part, 0);
  const int warp = threadIdx.x / Constants::AMDGCN_WAVE_SIZE;
  load_matrix_coop_sync<3>(part, in.data, in.leading, warp);
  const Result result = apply_data_layout<typename Fragment::layout_type>(apply_transpose(part));
  store_matrix_coop_sync(out.data, result, out.leading, warp, 3);
  out.write(x.c);
}

// Every matrix here is 32 x 16.
__global__ void moves(int which, Arguments x) {
  using A = fragment<matrix_a, 32, 16, 16, half, Row>;
  using B = fragment<matrix_b, 16, 16, 32, float, Col>;
  using C = fragment<accumulator, 32, 16, 16, float, Row>;
  if (which-- == 0) scatter<A>(x);
  if (which-- == 0) scatter<B>(x);
  if (which-- == 0) scatter<C>(x);
  if (which-- == 0) store(x, apply_data_layout<Col>(load<A>(x, 0, x.a)));
  if (which-- == 0) transpose<A>(x);
  if (which-- == 0) transpose<B>(x);
  if (which-- == 0) transpose<C>(x);
  if (which-- == 0) transpose<fragment<accumulator, 32, 16, 16, double, Col>>(x);
  if (which-- == 0) cooperate<A>(x);
}
