// What a product does to each element before it stores it, written with ordinary operators:
//   gelu(acc + per_column(bias)) * scale + matrix(residual)
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <tegula/matrix.hpp>

namespace tegula {

namespace kernels {
enum class Term : uint8_t;
}

namespace detail {

// The term or operation of that name, such as "acc", "per_row" or "add".
kernels::Term term_named(std::string_view name);

struct EpilogueStep {
  kernels::Term term = {};
  double scalar = 0;
  ConstMatrix tensor = {};
  // Unless it is 0, the steps that share it are uses of one term, which reads or stores once.
  uint64_t identity = 0;
};

}  // namespace detail

namespace epilogue {

// It refers to its tensors, and does not own them.
class Expression {
 public:
  // The same as `acc`.
  Expression() = default;

  // Its value is an argument of the kernel, so another one needs no compiling.
  Expression(double scalar);

  // For the library and its bindings: the tree in postfix order, which is empty for `acc` alone.
  explicit Expression(std::vector<detail::EpilogueStep> steps);
  Expression(std::string_view operation, const Expression& x);
  Expression(std::string_view operation, const Expression& x, const Expression& y);

  const std::vector<detail::EpilogueStep>& steps() const { return steps_; }

  std::vector<detail::EpilogueStep>& steps() { return steps_; }

 private:
  std::vector<detail::EpilogueStep> steps_;
};

// The element of alpha * A * B + beta * C, not yet rounded to D's type.
inline const Expression acc;

// The element of alpha * A * gate, in a product that has a gate.
inline const Expression gate_acc{std::vector{detail::EpilogueStep{detail::term_named("gate_acc")}}};

// Tensors lie on the product's device, and have any type and strides. Their batch is D's, or 1.

// One value, which is read when the kernel runs.
Expression per_tensor(const ConstMatrix& value);
// M values, one for each row of D, as M x 1 or 1 x M.
Expression per_row(const ConstMatrix& values);
// N values, one for each column of D, as 1 x N or N x 1.
Expression per_column(const ConstMatrix& values);
// M x N values.
Expression matrix(const ConstMatrix& values);

template <ElementType T>
Expression per_tensor(const T* value) {
  return per_tensor(row_major(value, 1, 1));
}

template <ElementType T>
Expression per_row(const T* values, int64_t count) {
  return per_row(row_major(values, count, 1));
}

template <ElementType T>
Expression per_column(const T* values, int64_t count) {
  return per_column(row_major(values, 1, count));
}

// Gives x, and also stores it in `output`, which has D's shape and a floating-point type.
Expression save(const Expression& x, const Matrix& output);

// These give x, and also store its sum or its maximum over each row, as M x 1 or 1 x M, or over
// each column. `totals` has D's batch, and is f32, or f64 for a D of f64.
Expression row_sum(const Expression& x, const Matrix& totals);
Expression row_max(const Expression& x, const Matrix& totals);
Expression column_sum(const Expression& x, const Matrix& totals);
Expression column_max(const Expression& x, const Matrix& totals);

// clang-format off
inline Expression relu(const Expression& x) { return {"relu", x}; }
inline Expression gelu(const Expression& x) { return {"gelu", x}; }  // with erf
inline Expression gelu_tanh(const Expression& x) { return {"gelu_tanh", x}; }
inline Expression silu(const Expression& x) { return {"silu", x}; }
inline Expression sigmoid(const Expression& x) { return {"sigmoid", x}; }
inline Expression tanh(const Expression& x) { return {"tanh", x}; }
inline Expression exp(const Expression& x) { return {"exp", x}; }
inline Expression min(const Expression& x, const Expression& y) { return {"min", x, y}; }
inline Expression max(const Expression& x, const Expression& y) { return {"max", x, y}; }
// Gives y. x is there for what it stores.
inline Expression then(const Expression& x, const Expression& y) { return {"then", x, y}; }

inline Expression relu_derivative(const Expression& x) { return {"relu_derivative", x}; }
inline Expression gelu_derivative(const Expression& x) { return {"gelu_derivative", x}; }
inline Expression gelu_tanh_derivative(const Expression& x) { return {"gelu_tanh_derivative", x}; }
inline Expression silu_derivative(const Expression& x) { return {"silu_derivative", x}; }
inline Expression sigmoid_derivative(const Expression& x) { return {"sigmoid_derivative", x}; }
inline Expression tanh_derivative(const Expression& x) { return {"tanh_derivative", x}; }

inline Expression operator-(const Expression& x) { return {"negate", x}; }
inline Expression operator+(const Expression& x, const Expression& y) { return {"add", x, y}; }
inline Expression operator-(const Expression& x, const Expression& y) { return {"subtract", x, y}; }
inline Expression operator*(const Expression& x, const Expression& y) { return {"multiply", x, y}; }
inline Expression operator/(const Expression& x, const Expression& y) { return {"divide", x, y}; }

// clang-format on

}  // namespace epilogue
}  // namespace tegula
