// The terms of an epilogue: their arithmetic, their one table, and the one walk over an expression.
// The kernels, the CPU, the planner and the checker all use them.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/arch/scalar_math.hpp>

namespace tegula::kernels {

// The type in which an element of D is worked out before it is rounded to T.
template <class T>
using Scaled =
    detail::conditional<detail::is_same<T, double> || detail::is_same<T, int32_t>, T, float>;

// alpha * sum + beta * c. Integers wrap around.
template <bool ReadsC, class T>
TEGULA_DEVICE T scale(T alpha, T sum, T beta, T c) {
  if constexpr (detail::is_same<T, int32_t>) {
    return static_cast<T>(static_cast<uint32_t>(alpha) * sum +
                          (ReadsC ? static_cast<uint32_t>(beta) * c : 0));
  } else {
    return ReadsC ? arch::fma(alpha, sum, beta * c) : alpha * sum;
  }
}

namespace operation {

template <class T>
TEGULA_DEVICE T negate(T x) {
  return -x;
}

template <class T>
TEGULA_DEVICE T add(T x, T y) {
  return x + y;
}

template <class T>
TEGULA_DEVICE T subtract(T x, T y) {
  return x - y;
}

template <class T>
TEGULA_DEVICE T multiply(T x, T y) {
  return x * y;
}

template <class T>
TEGULA_DEVICE T divide(T x, T y) {
  return x / y;
}

// NaN stays NaN.
template <class T>
TEGULA_DEVICE T relu(T x) {
  return x < 0 ? 0 : x;
}

template <class T>
TEGULA_DEVICE T gelu(T x) {
  constexpr T root_of_half = 0.70710678118654752440;
  return x * arch::fma(T{0.5}, arch::erf(root_of_half * x), T{0.5});
}

inline constexpr double log2_of_e = 1.44269504088896340736;

// x / (1 + 2^exponent).
template <class T>
TEGULA_DEVICE T damped(T x, T exponent) {
  return x * arch::reciprocal(arch::unfused_add(T{1}, arch::quick_exp2(exponent)));
}

// (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel.
template <class T>
TEGULA_DEVICE T gelu_tanh(T x) {
  constexpr double linear = -1.59576912160573071176 * log2_of_e;  // 2 sqrt(2 / pi)
  constexpr T cubic = linear * 0.044715;
  return damped(x, x * arch::fma(x * x, cubic, static_cast<T>(linear)));
}

template <class T>
TEGULA_DEVICE T silu(T x) {
  return damped(x, x * static_cast<T>(-log2_of_e));
}

template <class T>
TEGULA_DEVICE T sigmoid(T x) {
  return damped(T{1}, x * static_cast<T>(-log2_of_e));
}

template <class T>
TEGULA_DEVICE T tanh(T x) {
  return arch::tanh(x);
}

template <class T>
TEGULA_DEVICE T exp(T x) {
  return arch::exp(x);
}

// Unlike fmin and fmax, these two give NaN if either operand is.

template <class T>
TEGULA_DEVICE T min(T x, T y) {
  return x < y || x != x ? x : y;
}

template <class T>
TEGULA_DEVICE T max(T x, T y) {
  return x > y || x != x ? x : y;
}

template <class T>
TEGULA_DEVICE T then(T /*first*/, T second) {
  return second;
}

template <class T>
TEGULA_DEVICE T relu_derivative(T x) {
  return x > 0 ? 1 : x <= 0 ? 0 : x;
}

template <class T>
TEGULA_DEVICE T gelu_derivative(T x) {
  constexpr T root_of_half = 0.70710678118654752440;
  constexpr T peak = 0.39894228040143267794;  // of the normal density
  const T density = peak * arch::quick_exp2(x * x * static_cast<T>(-log2_of_e / 2));
  return arch::fma(x, density, arch::fma(T{0.5}, arch::erf(root_of_half * x), T{0.5}));
}

// It is even, and for a negative argument nothing cancels.
template <class T>
TEGULA_DEVICE T sigmoid_derivative(T x) {
  const T lesser = sigmoid(x > 0 ? -x : x);
  return lesser * (1 - lesser);
}

template <class T>
TEGULA_DEVICE T tanh_derivative(T x) {
  return 4 * sigmoid_derivative(2 * x);
}

template <class T>
TEGULA_DEVICE T silu_derivative(T x) {
  const T share = sigmoid(x);
  return share * arch::fma(x, 1 - share, T{1});
}

template <class T>
TEGULA_DEVICE T gelu_tanh_derivative(T x) {
  constexpr T linear = 1.59576912160573071176;
  constexpr T cubic = linear * 0.044715;
  const T share = sigmoid(x * arch::fma(x * x, cubic, linear));
  return arch::fma(share * (1 - share) * x, arch::fma(x * x, 3 * cubic, linear), share);
}

}  // namespace operation

// Each function above, with its operator if it has one, its number of operands, and the
// instructions that it takes. For those with an exponential, that counts the wait for the unit that
// does it.
#define TEGULA_OPERATIONS(X)         \
  X(negate, "-", 1, 1)               \
  X(add, "+", 2, 1)                  \
  X(subtract, "-", 2, 1)             \
  X(multiply, "*", 2, 1)             \
  X(divide, "/", 2, 10)              \
  X(relu, "", 1, 1)                  \
  X(gelu, "", 1, 25)                 \
  X(gelu_tanh, "", 1, 14)            \
  X(silu, "", 1, 14)                 \
  X(sigmoid, "", 1, 14)              \
  X(tanh, "", 1, 20)                 \
  X(exp, "", 1, 14)                  \
  X(min, "", 2, 2)                   \
  X(max, "", 2, 2)                   \
  X(then, "", 2, 0)                  \
  X(relu_derivative, "", 1, 2)       \
  X(gelu_derivative, "", 1, 32)      \
  X(gelu_tanh_derivative, "", 1, 20) \
  X(silu_derivative, "", 1, 16)      \
  X(sigmoid_derivative, "", 1, 16)   \
  X(tanh_derivative, "", 1, 18)

// The terms that touch the sums or memory, and then the operations. A save of another type than
// D's becomes a `save_as` when it is planned.
#define TEGULA_TERMS(X)   \
  X(acc, "", 0, 0)        \
  X(gate_acc, "", 0, 0)   \
  X(scalar, "", 0, 0)     \
  X(per_tensor, "", 0, 0) \
  X(per_row, "", 0, 0)    \
  X(per_column, "", 0, 0) \
  X(matrix, "", 0, 10)    \
  X(save, "", 1, 1)       \
  X(save_as, "", 1, 6)    \
  X(row_sum, "", 1, 3)    \
  X(row_max, "", 1, 4)    \
  X(column_sum, "", 1, 3) \
  X(column_max, "", 1, 4) \
  TEGULA_OPERATIONS(X)

#define TEGULA_NAME(name, ...) name,
enum class Term : uint8_t { TEGULA_TERMS(TEGULA_NAME) count };
#undef TEGULA_NAME

struct TermFacts {
  const char* name;
  const char* symbol;
  int arity;
  int instructions;
};

TEGULA_HOST_DEVICE constexpr TermFacts facts_of(Term term) {
#define TEGULA_FACTS(name, ...) \
  if (term == Term::name) return {#name, __VA_ARGS__};
  TEGULA_TERMS(TEGULA_FACTS)
#undef TEGULA_FACTS
  return {};
}

TEGULA_HOST_DEVICE constexpr bool reads_tensor(Term term) {
  return term >= Term::per_tensor && term <= Term::matrix;
}

TEGULA_HOST_DEVICE constexpr bool writes_tensor(Term term) {
  return term >= Term::save && term <= Term::column_max;
}

// An output that does not pass through the staging buffers, as D does.
TEGULA_HOST_DEVICE constexpr bool is_side(Term term) {
  return writes_tensor(term) && term != Term::save;
}

TEGULA_HOST_DEVICE constexpr bool is_total(Term term) {
  return term >= Term::row_sum && term <= Term::column_max;
}

TEGULA_HOST_DEVICE constexpr bool is_of_rows(Term term) {
  return term == Term::row_sum || term == Term::row_max;
}

TEGULA_HOST_DEVICE constexpr bool takes_maximum(Term term) {
  return term == Term::row_max || term == Term::column_max;
}

template <class T>
TEGULA_DEVICE T start_of_total(bool is_maximum) {
  return is_maximum ? detail::bit_cast<float>(0xff800000U) : 0;
}

template <class T>
TEGULA_DEVICE T joined(bool is_maximum, T total, T value) {
  return is_maximum ? arch::max_or_nan(total, value) : total + value;
}

// The operation that `term` names. One with a single operand ignores y, and an output gives x.
template <class T>
TEGULA_DEVICE T apply(Term term, T x, T y) {
#define TEGULA_OPERANDS_1 x
#define TEGULA_OPERANDS_2 x, y
#define TEGULA_APPLY(name, symbol, arity, instructions) \
  if (term == Term::name) return operation::name(TEGULA_OPERANDS_##arity);
  TEGULA_OPERATIONS(TEGULA_APPLY)
#undef TEGULA_APPLY
#undef TEGULA_OPERANDS_2
#undef TEGULA_OPERANDS_1
  return x;
}

inline constexpr int max_terms = 128;

// Walks steps in postfix order, each with a `term`, and returns the last one's value. That is
// visit(step, x, y), of which a step uses as many operands as its arity. There is at least one.
template <class Value, class Step, class Visit>
TEGULA_DEVICE Value fold(const Step* steps, int count, Visit visit) {
  Value stack[max_terms / 2 + 2] = {};
  int size = 0;
  for (const Step* step = steps; step != steps + count; ++step) {
    size -= facts_of(step->term).arity;
    stack[size] = visit(*step, stack[size], stack[size + 1]);
    ++size;
  }
  return stack[size - 1];
}

}  // namespace tegula::kernels
