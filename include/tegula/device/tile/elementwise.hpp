// Operations on each element. Operands broadcast as in NumPy, and any but one may be a scalar.
#pragma once

#include <tegula/device/arch/scalar_math.hpp>
#include <tegula/device/tile/modes.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile {
namespace detail {

// What an operand says about the result.
struct OperandFacts {
  Dims dims = {0, {1, 1, 1, 1, 1}};
  Layout layout = {};
  int claim = 0;  // to lend its layout: a tile's is the strongest, since a load can take any
};

template <class T>
struct Operand {
  using Element = T;
  static constexpr OperandFacts facts = {};
};

template <class T>
struct Operand<T* __restrict__> : Operand<T*> {};

template <auto Value>
struct Operand<integral_constant<Value>> : Operand<decltype(Value)> {};

template <Tile T>
struct Operand<T> {
  using Element = typename T::element_type;
  static constexpr OperandFacts facts = {T::shape_type::dims, T::layout, T::is_lazy ? 1 : 2};
};

template <class T>
using ElementOf = typename Operand<T>::Element;

template <class T>
concept Scalar = !Tile<T> && (number_of<ElementOf<T>> != Number::other || is_same<T, char>);

// A tile, or a number that stands for one.
template <class T>
concept TileLike = Tile<T> || Scalar<T>;

template <class T>
concept Index = !is_floating<ElementOf<T>> && requires(T index) {
  static_cast<int64_t>(index);
};

// Operands that disagree on an extent leave it 0.
template <class... Operands>
TEGULA_HOST_DEVICE constexpr Dims common_dims() {
  Dims common = OperandFacts{}.dims;
  const Dims all[] = {Operand<Operands>::facts.dims...};
  for (const Dims& dims : all) {
    common.rank = detail::max(common.rank, dims.rank);
    for (int axis = 0; axis < axes; ++axis) {
      const int own = dims.extents[axis];
      int& extent = common.extents[axis];
      if (own != 1) extent = extent == 1 || extent == own ? own : 0;
    }
  }
  return common;
}

template <class... Operands>
TEGULA_HOST_DEVICE constexpr Layout common_layout(Dims dims, int element_bytes) {
  OperandFacts best;
  const OperandFacts all[] = {Operand<Operands>::facts...};
  for (const OperandFacts& facts : all) {
    if (facts.dims.size() == dims.size() && facts.claim > best.claim) best = facts;
  }
  return best.claim > 0 ? best.layout : operand_layout(dims, element_bytes);
}

// An operand as seen from a tile of shape D and layout L: [i] is what meets that one's register i.
template <Dims D, Layout L, class Source>
struct Broadcast {
  TEGULA_DEVICE explicit Broadcast(const Source& value) : value_(value) {}

  TEGULA_DEVICE ElementOf<Source> operator[](int /*i*/) const { return value_; }

 private:
  ElementOf<Source> value_;
};

template <Dims D, Layout L, Tile Source>
struct Broadcast<D, L, Source> {
  TEGULA_DEVICE explicit Broadcast(const Source& source) : held_(source.template in<distinct>()) {}

  TEGULA_DEVICE auto operator[](int i) const {
    return held_.registers[spread<source_registers(wanted.registers, distinct.registers)>(i)];
  }

 private:
  static constexpr Layout wanted = relabelled(L, D, Source::shape_type::dims);
  static constexpr Layout distinct = without_repeats(wanted);

  tile<ElementOf<Source>, typename Source::shape_type, distinct> held_;
};

// Calls visit(an empty tile of Results, each operand's Broadcast to it).
template <class Result, class Visit, class... Operands>
TEGULA_DEVICE auto with_broadcast(Visit visit, const Operands&... operands) {
  constexpr Dims dims = common_dims<Operands...>();
  static_assert(dims.size() != 0,
                "These shapes do not broadcast: counting from the last axis, the extents must be "
                "equal or 1.");
  constexpr Layout layout = common_layout<Operands...>(dims, sizeof(Result));
  return visit(tile<Result, typename ShapeFrom<dims>::type, layout>(),
               Broadcast<dims, layout, Operands>(operands)...);
}

// The tile of function(each operand's element), converted to Result. Scalars alone give a scalar.
template <class Result, class Function, class... Operands>
TEGULA_DEVICE auto map(Function function, const Operands&... operands) {
  if constexpr ((Tile<Operands> || ...)) {
    return with_broadcast<Result>(
        [&](auto empty, const auto&... elements) {
          return generate<decltype(empty)>(
              [&](int i) { return static_cast<Result>(function(elements[i]...)); });
        },
        operands...);
  } else {
    return static_cast<Result>(function(static_cast<ElementOf<Operands>>(operands)...));
  }
}

template <class T>
inline constexpr bool is_16_bit_float = is_floating<T> && sizeof(T) == 2;

// The type in which arithmetic on T happens.
template <class T>
using Widened = conditional<is_narrow_float<T>, float, T>;

// Narrow types are summed as float or int.
template <class T>
using Total = decltype(+Widened<T>{});

// Our twin of a 16-bit floating-point type, which may be the vendor's.
template <class T>
using Own16 = conditional<number_of<T> == Number::bfloat, bfloat16_t, half_t>;

// C++'s rules, but floating-point tiles keep their type beside a scalar or a tile of the same type.
template <class A, class B>
TEGULA_HOST_DEVICE constexpr auto common_element() {
  using X = ElementOf<A>;
  using Y = ElementOf<B>;
  if constexpr (is_same<X, Y> || (Tile<A> && !Tile<B> && is_floating<X>)) {
    return X{};
  } else if constexpr (Tile<B> && !Tile<A> && is_floating<Y>) {
    return Y{};
  } else {
    return Widened<X>{} + Widened<Y>{};
  }
}

template <class A, class B>
using Common = decltype(common_element<A, B>());

// An element, ready for arithmetic in T. Offsets that are added to pointers stay as they are.
template <class T, class Element>
TEGULA_DEVICE auto widen(Element element) {
  if constexpr (number_of<T> == Number::other) {
    return element;
  } else {
    return static_cast<Widened<T>>(element);
  }
}

// Of a NaN and a number, these two give the number.

struct Larger {
  template <class T>
  TEGULA_DEVICE T operator()(T a, T b) const {
    if constexpr (is_floating<T>) {
      return arch::fmax(a, b);
    } else {
      return detail::max(a, b);
    }
  }
};

struct Smaller {
  template <class T>
  TEGULA_DEVICE T operator()(T a, T b) const {
    if constexpr (is_floating<T>) {
      return arch::fmin(a, b);
    } else {
      return detail::min(a, b);
    }
  }
};

// The type of a math function's result.
template <class T>
using Real = conditional<is_floating<T>, T, float>;

template <class Other, class First>
concept BesideTile = Tile<First> || Tile<Other>;

// For functions, which unlike operators may also take two scalars.
template <class Other, class First>
concept Beside = BesideTile<Other, First> ||(Scalar<First>&& Scalar<Other>);

// The same for the math functions. For other scalars, the C library's have their own rules.
template <class T>
concept MathOperand = Tile<T> || is_same<T, float> || is_same<T, double>;

template <class T>
concept AbsOperand = MathOperand<T> || is_any<T, int, long, long long>;

template <class Other, class First>
concept MathBeside = BesideTile<Other, First> ||(MathOperand<First>&& is_same<First, Other>);

}  // namespace detail

inline constexpr float infinity = detail::bit_cast<float>(0x7f800000);
inline constexpr float not_a_number = detail::bit_cast<float>(0x7fc00000);

template <class T, detail::Scalar Source>
TEGULA_DEVICE T element_cast(Source source) {
  return static_cast<T>(static_cast<detail::Widened<detail::ElementOf<Source>>>(source));
}

// A scalar is a tile of one element, in any rank.
template <class Shape, detail::Scalar Source>
TEGULA_DEVICE auto reshape(Source source, Shape = {}) {
  static_assert(detail::OneElement<Shape>, "reshape keeps the number of elements: use broadcast.");
  return full<tile<detail::ElementOf<Source>, Shape>>(source);
}

// The same bits, as another type of the same size.
template <class T, detail::TileLike Source>
TEGULA_DEVICE auto element_bitcast(const Source& source) {
  static_assert(sizeof(T) == sizeof(detail::ElementOf<Source>),
                "element_bitcast keeps the size of an element.");
  return detail::map<T>([](auto x) { return detail::bit_cast<T>(x); }, source);
}

template <class T, detail::Tile Source>
TEGULA_DEVICE auto element_cast(const Source& source) {
  using From = typename Source::element_type;
  using Result = tile<T, typename Source::shape_type, Source::layout>;
  const auto values = detail::held(source);
  if constexpr (detail::is_same<From, float> && detail::is_16_bit_float<T> && Result::count > 1) {
    // One instruction rounds two.
    uint32_t pair = 0;
    return detail::generate<Result>([&](int i) {
      if (i % 2 == 0)
        pair = arch::pack<detail::Own16<T>>(values.registers[i], values.registers[i + 1]);
      return detail::bit_cast<T>(static_cast<uint16_t>(pair >> i % 2 * 16));
    });
  } else {
    return detail::generate<Result>([&](int i) {
      return static_cast<T>(static_cast<detail::Widened<From>>(values.registers[i]));
    });
  }
}

// `yes` where the condition holds, and `no` elsewhere.
template <detail::TileLike Condition, class A, class B>
TEGULA_DEVICE auto select(const Condition& condition, const A& yes, const B& no) {
  using T = detail::Common<A, B>;
  // The condition comes last, so that it adopts the layout of the values.
  return detail::map<T>(
      [](auto a, auto b, bool holds) { return holds ? static_cast<T>(a) : static_cast<T>(b); }, yes,
      no, condition);
}

// NOLINTBEGIN(bugprone-macro-parentheses)

// `x` and `y` are the operands' elements, widened from their common type T.
#define TEGULA_BINARY(name, Second, Result, ...)      \
  template <class A, detail::Second<A> B>             \
  TEGULA_DEVICE auto name(const A& a, const B& b) {   \
    using T = detail::Common<A, B>;                   \
    const auto function = [](auto left, auto right) { \
      const auto x = detail::widen<T>(left);          \
      const auto y = detail::widen<T>(right);         \
      return __VA_ARGS__;                             \
    };                                                \
    return detail::map<Result>(function, a, b);       \
  }
#define TEGULA_ARITHMETIC(op)                                  \
  TEGULA_BINARY(operator op, BesideTile, T, x op y)            \
  template <detail::Tile A, class B>                           \
  TEGULA_DEVICE A& operator op##=(A& a, const B& b) {          \
    return a = element_cast<typename A::element_type>(a op b); \
  }
#define TEGULA_TEST(op) TEGULA_BINARY(operator op, BesideTile, bool, x op y)

// `x` is the operand's element, widened from T.
#define TEGULA_UNARY(name, Concept, Result, ...)                                     \
  template <detail::Concept A>                                                       \
  TEGULA_DEVICE auto name(const A& a) {                                              \
    using T = detail::ElementOf<A>;                                                  \
    return detail::map<Result>([](detail::Widened<T> x) { return __VA_ARGS__; }, a); \
  }
#define TEGULA_MATH(name) \
  TEGULA_UNARY(name, MathOperand, detail::Real<T>, arch::name(detail::widen<detail::Real<T>>(x)))

TEGULA_ARITHMETIC(+)
TEGULA_ARITHMETIC(-)
TEGULA_ARITHMETIC(*)
TEGULA_ARITHMETIC(/)
TEGULA_ARITHMETIC(%)
TEGULA_ARITHMETIC(&)
TEGULA_ARITHMETIC(|)
TEGULA_ARITHMETIC(^)
TEGULA_ARITHMETIC(<<)
TEGULA_ARITHMETIC(>>)
TEGULA_TEST(==)
TEGULA_TEST(!=)
TEGULA_TEST(<)
TEGULA_TEST(<=)
TEGULA_TEST(>)
TEGULA_TEST(>=)
TEGULA_TEST(&&)
TEGULA_TEST(||)
TEGULA_BINARY(max, Beside, T, detail::Larger{}(x, y))
TEGULA_BINARY(min, Beside, T, detail::Smaller{}(x, y))
TEGULA_BINARY(pow, MathBeside, detail::Real<T>,
              arch::pow(detail::widen<detail::Real<T>>(x), detail::widen<detail::Real<T>>(y)))
TEGULA_BINARY(atan2, MathBeside, detail::Real<T>,
              arch::atan2(detail::widen<detail::Real<T>>(x), detail::widen<detail::Real<T>>(y)))
TEGULA_UNARY(operator+, Tile, T, x)
TEGULA_UNARY(operator-, Tile, T, -x)
TEGULA_UNARY(operator~, Tile, T, detail::is_same<T, bool> ? !x : ~+x)
TEGULA_UNARY(operator!, Tile, bool, !x)
TEGULA_UNARY(isnan, MathOperand, bool, x != x)
TEGULA_UNARY(isinf, MathOperand, bool, x == infinity || x == -infinity)
TEGULA_UNARY(abs, AbsOperand, T, x > 0 ? x : 0 - x)
TEGULA_UNARY(sigmoid, MathOperand, detail::Real<T>,
             arch::reciprocal(1 + arch::exp(-detail::widen<detail::Real<T>>(x))))
TEGULA_MATH(floor)
TEGULA_MATH(ceil)
TEGULA_MATH(sqrt)
TEGULA_MATH(rsqrt)
TEGULA_MATH(exp)
TEGULA_MATH(exp2)
TEGULA_MATH(log)
TEGULA_MATH(log2)
TEGULA_MATH(sin)
TEGULA_MATH(cos)
TEGULA_MATH(tan)
TEGULA_MATH(sinh)
TEGULA_MATH(cosh)
TEGULA_MATH(tanh)
TEGULA_MATH(erf)

#undef TEGULA_MATH
#undef TEGULA_UNARY
#undef TEGULA_TEST
#undef TEGULA_ARITHMETIC
#undef TEGULA_BINARY

// NOLINTEND(bugprone-macro-parentheses)

// For two tiles of one type, half_t would else lead the lookup to the scalar detail::max and min.

template <detail::Tile T>
TEGULA_DEVICE auto max(T a, T b) {
  return max<T, T>(a, b);
}

template <detail::Tile T>
TEGULA_DEVICE auto min(T a, T b) {
  return min<T, T>(a, b);
}

}  // namespace tegula::tile
