// A typed front to gemm(): a product made from a struct of types and a struct of layouts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include <tegula/gemm.hpp>

namespace tegula {

struct RowMajor {};

struct ColMajor {};

// GemmBuilder's optional third parameter: the part of C that one block computes.
template <int M, int N>
struct FixedTile {
  static constexpr TileShape shape = {M, N};
};

using AnyTile = FixedTile<0, 0>;

namespace detail {

template <class T, class U>
constexpr bool is_same_element() {
  if constexpr (ElementType<T> && ElementType<U>) return data_type_of<T> == data_type_of<U>;
  return false;
}

template <class A, class B, class C, class Accumulator>
constexpr bool has_kernels_for() {
  if constexpr (is_same_element<A, B>() && ElementType<C> && ElementType<Accumulator>) {
    return is_product(data_type_of<A>, data_type_of<C>) &&
           data_type_of<Accumulator> == sum_type(data_type_of<A>);
  }
  return false;
}

template <class... Layouts>
inline constexpr bool are_layouts = (is_one_of<Layouts, RowMajor, ColMajor> && ...);

// GemmBuilder refuses a T that is no element type. The code below accepts one, so that the user
// reads that one error alone.

// A pointer to T, or to a vendor's name for T.
template <class T>
struct ElementPointer {
  std::conditional_t<std::is_const_v<T>, const void*, void*> address = nullptr;

  ElementPointer() = default;

  ElementPointer(std::nullptr_t) {}

  template <class U>
  ElementPointer(U* pointer) : address(const_cast<std::remove_const_t<U>*>(pointer)) {
    static_assert(
        is_same_element<T, U>() || !ElementType<T>,
        "A pointer given to the GEMM has another element type than its Types struct names.");
    static_assert(std::is_const_v<T> || !std::is_const_v<U>,
                  "The GEMM writes to c, so that pointer cannot be const.");
  }
};

template <class Layout, class T>
MatrixOf<T> view_of(ElementPointer<T> pointer, int64_t rows, int64_t columns,
                    std::optional<int64_t> leading, int64_t batch, std::optional<int64_t> stride) {
  constexpr bool by_rows = is_one_of<Layout, RowMajor>;
  const int64_t pitch = leading.value_or(by_rows ? columns : rows);
  // Unsigned, so that absurd sizes wrap here and are then refused by name.
  const auto packed = static_cast<int64_t>(static_cast<uint64_t>(by_rows ? rows : columns) * pitch);
  MatrixOf<T> view = {.data = pointer.address,
                      .rows = rows,
                      .columns = columns,
                      .row_stride = by_rows ? pitch : 1,
                      .column_stride = by_rows ? 1 : pitch};
  if constexpr (ElementType<T>) view.type = data_type_of<T>;
  return view.batched(batch, stride.value_or(packed));
}

void check_leading(const char* name, std::optional<int64_t> leading, int64_t least);

template <class T, class Layout>
std::string matrix_name() {
  return std::string(to_string(data_type_of<T>)) +
         (is_one_of<Layout, RowMajor> ? " row-major" : " column-major");
}

}  // namespace detail

// C = alpha * A * B + beta * C. GemmBuilder names this type.
template <class Types, class Layouts, class Tile>
class Gemm {
  using A = const typename Types::ADataType;
  using B = const typename Types::BDataType;
  using C = typename Types::CDataType;

 public:
  struct Args {
    int64_t m = 0;
    int64_t n = 0;
    int64_t k = 0;
    detail::ElementPointer<A> a = {};
    detail::ElementPointer<B> b = {};
    detail::ElementPointer<C> c = {};
    // Leading dimensions, in elements. By default a matrix is packed.
    std::optional<int64_t> lda = {};
    std::optional<int64_t> ldb = {};
    std::optional<int64_t> ldc = {};
    int64_t batch = 1;
    // In elements. By default each matrix follows the one before it; 0 repeats one.
    std::optional<int64_t> batch_stride_a = {};
    std::optional<int64_t> batch_stride_b = {};
    std::optional<int64_t> batch_stride_c = {};
    double alpha = 1;
    double beta = 0;
    StreamArgument stream = nullptr;
    GemmOptions options = {};
    epilogue::Expression epilogue = {};
    // A second B, which lies as B does.
    std::optional<detail::ElementPointer<B>> gate = {};
    ConstMatrix scale_a = {};
    ConstMatrix scale_b = {};
    ConstMatrix scale_gate = {};
    // With groups `batch` stays 1. There is a B for each group along m, and a C for each along k.
    std::optional<Groups> groups = {};
  };

  void run(const Args& args) const { gemm(untyped(args)); }

  // The pointers may be left out.
  std::string describe(const Args& args) const { return tegula::describe(untyped(args)); }

 private:
  template <class Layout>
  static constexpr int64_t line(int64_t rows, int64_t columns) {
    return detail::is_one_of<Layout, RowMajor> ? columns : rows;
  }

  static GemmArgs untyped(const Args& x) {
    using ALayout = typename Layouts::ALayout;
    using BLayout = typename Layouts::BLayout;
    using CLayout = typename Layouts::CLayout;
    detail::check_leading("lda", x.lda, line<ALayout>(x.m, x.k));
    detail::check_leading("ldb", x.ldb, line<BLayout>(x.k, x.n));
    detail::check_leading("ldc", x.ldc, line<CLayout>(x.m, x.n));
    const auto batch = [&](Groups::Axis axis) {
      return x.groups && x.groups->axis == axis ? x.groups->count : x.batch;
    };
    const auto like_b = [&](detail::ElementPointer<B> data) {
      return detail::view_of<BLayout>(data, x.k, x.n, x.ldb, batch(Groups::Axis::m),
                                      x.batch_stride_b);
    };
    const Matrix c =
        detail::view_of<CLayout>(x.c, x.m, x.n, x.ldc, batch(Groups::Axis::k), x.batch_stride_c);
    GemmArgs args = {.a = detail::view_of<ALayout>(x.a, x.m, x.k, x.lda, x.batch, x.batch_stride_a),
                     .b = like_b(x.b),
                     .d = c,
                     .c = c,
                     .alpha = x.alpha,
                     .beta = x.beta,
                     .stream = x.stream,
                     .options = x.options,
                     .epilogue = x.epilogue,
                     .gate = x.gate ? like_b(*x.gate) : ConstMatrix{},
                     .scale_a = x.scale_a,
                     .scale_b = x.scale_b,
                     .scale_gate = x.scale_gate,
                     .groups = x.groups};
    if (Tile::shape != TileShape{}) args.options.tile = Tile::shape;
    return args;
  }
};

// Types names ADataType, BDataType, CDataType and AccDataType; Layouts names ALayout, BLayout and
// CLayout.
template <class Types, class Layouts, class Tile = AnyTile>
struct GemmBuilder {
  static_assert(detail::has_kernels_for<typename Types::ADataType, typename Types::BDataType,
                                        typename Types::CDataType, typename Types::AccDataType>(),
                "A and B must have one type. The accumulator is int32_t for int8_t, double for "
                "double, and otherwise float. C is the accumulator's type, or for 16-bit inputs "
                "A's or FP8, or for 8-bit inputs float, half_t, bfloat16_t or FP8.");
  static_assert(detail::are_layouts<typename Layouts::ALayout, typename Layouts::BLayout,
                                    typename Layouts::CLayout>,
                "A layout must be tegula::RowMajor or tegula::ColMajor.");

  using value = Gemm<Types, Layouts, Tile>;

  // The parts as Composable Kernel names them. Each name says only what the types fix: the rest is
  // chosen when the sizes and the device are known, and Gemm::describe tells it.
  // NOLINTBEGIN(readability-identifier-naming)

  struct GemmShape {
    static std::string GetName() {
      if (Tile::shape == TileShape{}) return "tile chosen for each size";
      return "tile " + std::to_string(Tile::shape.m) + "x" + std::to_string(Tile::shape.n);
    }
  };

  struct UniversalGemmProblem {
    static std::string GetName() {
      return "A " + detail::matrix_name<typename Types::ADataType, typename Layouts::ALayout>() +
             ", B " + detail::matrix_name<typename Types::BDataType, typename Layouts::BLayout>() +
             ", C " + detail::matrix_name<typename Types::CDataType, typename Layouts::CLayout>();
    }
  };

  struct GemmPipeline {
    static std::string GetName() {
      return std::string(to_string(data_type_of<typename Types::ADataType>)) +
             " products summed in " +
             std::string(to_string(data_type_of<typename Types::AccDataType>)) +
             ", stages chosen for each size and device";
    }
  };

  struct Kernel : value {
    static std::string GetName() {
      return UniversalGemmProblem::GetName() + "; " + GemmShape::GetName() + "; " +
             GemmPipeline::GetName();
    }
  };

  // NOLINTEND(readability-identifier-naming)
};

}  // namespace tegula
