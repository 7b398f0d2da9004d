#include "numpy_shortcut.hpp"

#include <algorithm>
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

  // Whether they are float32 or float64, in this machine's byte order and whole elements apart.
  bool has_floats() const {
    if (buffer_.obj == nullptr || buffer_.ndim > most_dimensions) return false;
    const std::string_view format = buffer_.format;
    return (format == "f" || format == "d") &&
           std::all_of(buffer_.strides, buffer_.strides + buffer_.ndim,
                       [&](Py_ssize_t stride) { return stride % buffer_.itemsize == 0; });
  }

  // The rest are for floats.
  DataType type() const {
    return buffer_.itemsize == sizeof(float) ? DataType::f32 : DataType::f64;
  }

  bool is_matrix() const { return buffer_.ndim == 2; }

  Matrix matrix() const {
    return {buffer_.buf, type(), buffer_.shape[0], buffer_.shape[1], stride(0), stride(1)};
  }

  Array array() const {
    std::array<int64_t, most_dimensions> strides = {};
    for (int i = 0; i < buffer_.ndim; ++i) strides[i] = stride(i);
    return Array({buffer_.buf,
                  static_cast<size_t>(buffer_.ndim),
                  reinterpret_cast<const size_t*>(buffer_.shape),
                  {},
                  strides.data(),
                  type() == DataType::f32 ? nb::dtype<float>() : nb::dtype<double>(),
                  nb::device::cpu::value},
                 std::nullopt, buffer_.readonly == 0);
  }

 private:
  static constexpr int most_dimensions = 8;

  // As Array::from_end() gives it.
  int64_t stride(int axis) const {
    return buffer_.shape[axis] == 1 ? 0 : buffer_.strides[axis] / buffer_.itemsize;
  }

  Py_buffer buffer_ = {};
};

nb::object tuple_of(const Shape& shape) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(shape)));
  if (!tuple) throw nb::python_error();
  for (int i = 0; i < std::ssize(shape); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(shape[i]).release().ptr());
  return tuple;
}

// A Product would take longer to build than a small one to run. Only that names the arrays at
// fault, so a refusal is left for it to repeat.
bool try_matrices(const Matrix& a, const Matrix& b, const Matrix& d, GemmOptions options) {
  options.device = Device::for_host_data();
  try {
    const nb::gil_scoped_release unlocked;
    gemm({.a = a, .b = b, .d = d, .options = options});
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::unsupported)
      throw;
    return false;
  }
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
  if (!of_a.has_floats() || !of_b.has_floats()) return nb::none();
  const nb::handle dtype = of_a.type() == DataType::f32 ? float32_ : float64_;

  if (of_a.is_matrix() && of_b.is_matrix() && waits &&
      of_a.matrix().columns == of_b.matrix().rows) {
    nb::object result = empty_(nb::make_tuple(of_a.matrix().rows, of_b.matrix().columns), dtype);
    const bool has_run = try_matrices(of_a.matrix(), of_b.matrix(), Lent(result).matrix(), options);
    return has_run ? result : nb::none();
  }
  const Array left = of_a.array();
  const Array right = of_b.array();
  nb::object result = empty_(tuple_of(result_shape(left, right, nullptr)), dtype);
  const Lent of_result(result);
  const Product product(left, right, of_result.array(), nullptr, nullptr, nullptr, nullptr, nullptr,
                        nullptr, {}, 1, 0, options);
  return product.run(nullptr, framework_, result, waits) ? result : nb::none();
}

}  // namespace tegula::python
