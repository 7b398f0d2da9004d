#include "numpy_shortcut.hpp"

#include <array>
#include <string_view>

#include "product.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

// An array's elements, by Python's buffer protocol. They stay where they are while this lives.
class Lent {
 public:
  explicit Lent(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) PyErr_Clear();
  }

  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;

  ~Lent() { PyBuffer_Release(&buffer_); }

  // Nothing unless they are float32 or float64, aligned and in this machine's byte order.
  std::optional<Array> floats() const {
    constexpr int most_dimensions = 8;
    if (buffer_.obj == nullptr || buffer_.ndim > most_dimensions) return std::nullopt;
    const std::string_view format = buffer_.format;
    if (format != "f" && format != "d") return std::nullopt;
    std::array<int64_t, most_dimensions> strides = {};
    for (int i = 0; i < buffer_.ndim; ++i) {
      if (buffer_.strides[i] % buffer_.itemsize != 0) return std::nullopt;
      strides[i] = buffer_.strides[i] / buffer_.itemsize;
    }
    return Array({buffer_.buf,
                  static_cast<size_t>(buffer_.ndim),
                  reinterpret_cast<const size_t*>(buffer_.shape),
                  {},
                  strides.data(),
                  format == "f" ? nb::dtype<float>() : nb::dtype<double>(),
                  nb::device::cpu::value},
                 std::nullopt, buffer_.readonly == 0);
  }

 private:
  Py_buffer buffer_ = {};
};

nb::object tuple_of(const Shape& shape) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(shape)));
  if (!tuple) throw nb::python_error();
  for (int i = 0; i < std::ssize(shape); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(shape[i]).release().ptr());
  return tuple;
}

}  // namespace

NumPyShortcut::NumPyShortcut(nb::handle numpy, nb::handle framework)
    : framework_(nb::borrow(framework)),
      array_class_(numpy.attr("ndarray")),
      empty_(numpy.attr("empty")),
      float32_(numpy.attr("dtype")("float32")),
      float64_(numpy.attr("dtype")("float64")) {}

nb::object NumPyShortcut::multiply(nb::handle a, nb::handle b, nb::handle bias,
                                   const GemmOptions& options, bool waits, nb::handle kind) const {
  if (!a.type().is(array_class_) || !b.type().is(array_class_) || !bias.is_none() ||
      !kind.is_none())
    return nb::none();
  const Lent of_a(a);
  const Lent of_b(b);
  const std::optional<Array> left = of_a.floats();
  const std::optional<Array> right = of_b.floats();
  if (!left || !right) return nb::none();

  nb::object result = empty_(tuple_of(result_shape(*left, *right, nullptr)),
                             left->type() == DataType::f32 ? float32_ : float64_);
  const Lent of_result(result);
  const Product product(*left, *right, of_result.floats().value(), nullptr, nullptr, nullptr,
                        nullptr, nullptr, nullptr, {}, 1, 0, options);
  return product.run(nullptr, framework_, result, waits) ? result : nb::none();
}

}  // namespace tegula::python
