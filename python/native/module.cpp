// tegula._native: see _native.pyi.
#include <tuple>

#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tegula/error.hpp>
#include <tegula/tune.hpp>

#include "product.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

PyObject* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return PyExc_ValueError;
    case ErrorCode::unsupported:
      return PyExc_TypeError;
    case ErrorCode::out_of_memory:
      return PyExc_MemoryError;
    case ErrorCode::io:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetString(exception_for(error.code()), error.what());
  }
}

// Works without the GIL, and adds the caller's own shapes to what the library refuses.
template <class Work>
auto on_product(const Product& product, Work work) {
  try {
    const nb::gil_scoped_release unlocked;
    return work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::unsupported)
      throw;
    throw Error(error.code(),
                fmt::format("{}\n  Here {}; gemm calls out d.", error.what(), product.operands()));
  }
}

void run(const Product& product, uintptr_t stream) {
  on_product(product, [&] {
    for (int64_t i = 0; i < product.call_count(); ++i) {
      GemmArgs args = product.call(i);
      args.stream = reinterpret_cast<Stream>(stream);
      gemm(args);
    }
  });
}

std::string explain(const Product& product) {
  std::string text = on_product(product, [&] { return describe(product.call(0)); });
  if (product.call_count() > 1) {
    text += fmt::format("note:      this runs {} times, since the batch dimensions do not merge\n",
                        product.call_count());
  }
  return text;
}

std::tuple<std::string, double, double> tune_product(const Product& product) {
  const TuneResult result = on_product(product, [&] { return tune(product.call(0)); });
  return {result.config, result.seconds, result.untuned_seconds};
}

size_t warm_products(const std::vector<Product>& products, const std::string& arch,
                     const std::string& folder) {
  const nb::gil_scoped_release unlocked;
  std::vector<GemmArgs> calls;
  for (const Product& product : products) {
    for (int64_t i = 0; i < product.call_count(); ++i) calls.push_back(product.call(i));
  }
  return warm(calls, {.arch = arch, .folder = folder});
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("version") = TEGULA_VERSION;

  nb::enum_<DataType>(module, "ElementType")
      .value("float16", DataType::f16)
      .value("bfloat16", DataType::bf16)
      .value("float32", DataType::f32)
      .value("float64", DataType::f64)
      .value("float8_e4m3fn", DataType::e4m3)
      .value("float8_e5m2", DataType::e5m2)
      .value("int8", DataType::i8)
      .value("int32", DataType::i32);

  nb::class_<Array>(module, "Array").def(nb::init<nb::ndarray<nb::ro>, DataType>());
  nb::class_<Product>(module, "Product")
      .def(nb::init<const Array&, const Array&, const Array&, const Array*, double, double, int>(),
           nb::arg("a"), nb::arg("b"), nb::arg("out"), nb::arg("c").none(), nb::arg("alpha"),
           nb::arg("beta"), nb::arg("max_sms"))
      .def("run", run)
      .def("explain", explain)
      .def("tune", tune_product);

  module.def("result_shape", result_shape);
  module.def("warm", warm_products);
  module.def(
      "synchronize", [](const std::string& device) { Device(device).synchronize(); },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace tegula::python

NB_MODULE(_native, module) { tegula::python::define(module); }
