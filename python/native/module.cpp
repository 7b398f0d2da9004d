// tegula._native: see _native.pyi.
#include <atomic>
#include <tuple>

#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <tegula/error.hpp>
#include <tegula/tune.hpp>

#include "dlpack.hpp"
#include "kernel.hpp"
#include "numpy_shortcut.hpp"
#include "product.hpp"
#include "torch_shortcut.hpp"
#include "weights.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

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

std::string explain(const Product& product) {
  std::string text = product.without_gil([&] { return describe(product.calls()[0]); });
  if (product.calls().size() > 1) {
    text += fmt::format("note:      this runs {} times, since the batch dimensions do not merge\n",
                        product.calls().size());
  }
  return text;
}

// Lets one thread end another's tuning or warming.
class Stop {
 public:
  void request() { is_requested_ = true; }

  Progress check() const {
    return [this](size_t /*done*/, size_t /*total*/) {
      if (is_requested_) throw std::runtime_error("it was interrupted.");
    };
  }

 private:
  std::atomic<bool> is_requested_ = false;
};

std::tuple<std::string, double, double> tune_product(const Product& product, const Stop& stop) {
  const TuneResult result =
      product.without_gil([&] { return tune(product.calls()[0], {.progress = stop.check()}); });
  return {result.config, result.seconds, result.untuned_seconds};
}

void load_product(const Product& product) {
  product.without_gil([&] {
    for (int64_t i = 0; i < product.calls().size(); ++i) const Plan plan(product.calls()[i]);
  });
}

// `progress` is None, or is called as a tegula::Progress is.
size_t warm_products(const std::vector<Product>& products, const std::string& arch,
                     const std::string& folder, nb::handle progress, const Stop& stop) {
  const auto report = [&, check = stop.check()](size_t done, size_t total) {
    if (!progress.is_none()) {
      const nb::gil_scoped_acquire locked;
      progress(done, total);
    }
    check(done, total);
  };
  const nb::gil_scoped_release unlocked;
  std::vector<GemmArgs> calls;
  for (const Product& product : products) {
    for (int64_t i = 0; i < product.calls().size(); ++i) calls.push_back(product.calls()[i]);
  }
  return warm(calls, {.arch = arch, .folder = folder, .progress = report});
}

void define_arrays(nb::module_& module) {
  nb::enum_<DataType>(module, "NarrowType")
      .value("bfloat16", DataType::bf16)
      .value("float8_e4m3fn", DataType::e4m3)
      .value("float8_e5m2", DataType::e5m2);

  nb::class_<Array>(module, "Array")
      .def_static("nowhere", Array::nowhere)
      .def("packed", &Array::packed)
      .def("without_memory", &Array::without_memory)
      .def("is_contiguous", &Array::is_contiguous)
      .def("reach", &Array::reach)
      .def("kernel_device", [](const Array& array) { return kernel_device(array).name(); });
  module.def("from_capsule", from_capsule, "capsule"_a, "type"_a = nb::none(), "on_host"_a = false,
             "is_new"_a = false);
  nb::class_<Exchange>(module, "Exchange")
      .def_static("find", Exchange::find, "capsule"_a.none())
      .def("view", &Exchange::view);
  module.def("synchronize", [](const Array& array) {
    const nb::gil_scoped_release unlocked;
    if (array.gpu()) array.gpu()->synchronize();
  });
}

void define_products(nb::module_& module) {
  module.def("term", term_number);
  nb::enum_<Precision>(module, "Precision")
      .value("full", Precision::full)
      .value("tf32", Precision::tf32)
      .value("tf32x3", Precision::tf32x3);

  nb::class_<GemmOptions>(module, "Options")
      .def(nb::init<>())
      .def_rw("max_sms", &GemmOptions::max_sms)
      .def_rw("precision", &GemmOptions::precision)
      .def_rw("fast_accumulation", &GemmOptions::fast_accumulation)
      .def_rw("batch_invariant", &GemmOptions::batch_invariant);

  nb::class_<Stop>(module, "Stop").def(nb::init<>()).def("request", &Stop::request);

  using Optional = const Array*;
  nb::class_<Product>(module, "Product")
      .def(nb::init<const Array&, const Array&, const Array&, Optional, Optional, Optional,
                    Optional, Optional, Optional, const Steps&, double, double, const GemmOptions&,
                    bool, bool, Optional>(),
           "a"_a, "b"_a, "out"_a, "c"_a.none(), "gate"_a.none(), "offsets"_a.none(),
           "scale_a"_a.none(), "scale_b"_a.none(), "scale_gate"_a.none(), "epilogue"_a, "alpha"_a,
           "beta"_a, "options"_a, "zeroes_d"_a, "zeroes_saves"_a, "a_rows"_a.none())
      .def("run",
           [](const Product& product, uintptr_t stream, nb::handle framework, nb::handle beside,
              bool waits) {
             return product.run(reinterpret_cast<Stream>(stream), framework, beside, waits);
           })
      .def("load", load_product)
      .def("explain", explain)
      .def("tune", tune_product);

  nb::class_<NumPyShortcut>(module, "NumPyShortcut")
      .def(nb::init<nb::handle, nb::handle>())
      .def("multiply", &NumPyShortcut::multiply, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<TorchShortcut>(module, "TorchShortcut")
      .def(nb::init<nb::handle, nb::handle, Exchange>())
      .def("multiply", &TorchShortcut::multiply, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg(), nb::arg() = true, nb::arg().none() = nb::none())
      .def("multiply_gated", &TorchShortcut::multiply_gated)
      .def("mix_experts", &TorchShortcut::mix_experts)
      .def("train_experts", &TorchShortcut::train_experts)
      .def("experts_through_down", &TorchShortcut::experts_through_down)
      .def("experts_through_first", &TorchShortcut::experts_through_first)
      .def("run_mlp", &TorchShortcut::run_mlp, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("differentiate_mlp", &TorchShortcut::differentiate_mlp, nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg())
      .def("run_loss", &TorchShortcut::run_loss)
      .def("plain_view", &TorchShortcut::plain_view, nb::arg().none());

  module.def("result_shape", result_shape, "a"_a, "b"_a, "offsets"_a.none(), "a_rows"_a.none());
  module.def("warm", warm_products, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void define_kernels(nb::module_& module) {
  using Defines = std::vector<std::string>;
  const nb::call_guard<nb::gil_scoped_release> unlocked;

  nb::class_<Dim3>(module, "Dim3").def(nb::init<uint32_t, uint32_t, uint32_t>());
  nb::class_<Program>(module, "Program")
      .def(nb::init<std::string, Defines>())
      .def_static("from_file", &Program::from_file)
      .def(
          "kernel",
          [](const Program& program, const std::string& device, const std::string& entry) {
            return program.kernel(Device(device), entry);
          },
          unlocked)
      .def(
          "tile_kernel",
          [](const Program& program, const std::string& device, const std::string& function) {
            return tile::Kernel(Device(device), program, function);
          },
          unlocked);

  nb::class_<Kernel>(module, "Kernel")
      .def("may_write", nb::overload_cast<const Kernel&, size_t>(may_write))
      .def(
          "launch",
          [](const Kernel& kernel, const nb::list& arguments, std::optional<Dim3> grid, Dim3 block,
             int cluster, int shared_bytes, uintptr_t stream) {
            launch(kernel, arguments, grid,
                   {.block = block,
                    .cluster = cluster,
                    .shared_bytes = shared_bytes,
                    .stream = reinterpret_cast<Stream>(stream)});
          },
          "arguments"_a, "grid"_a.none(), "block"_a, "cluster"_a, "shared_bytes"_a, "stream"_a);
  nb::class_<tile::Kernel>(module, "TileKernel")
      .def("may_write", nb::overload_cast<const tile::Kernel&, size_t>(may_write))
      .def(
          "launch",
          [](const tile::Kernel& kernel, const nb::list& arguments, std::optional<Dim3> grid,
             uintptr_t stream) {
            launch(kernel, arguments, grid, reinterpret_cast<Stream>(stream));
          },
          "arguments"_a, "grid"_a.none(), "stream"_a);
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  // PyTorch keeps its operators, and all that they refer to, until after Python has ended.
  nb::set_leak_warnings(false);
  module.attr("version") = TEGULA_VERSION;
  define_arrays(module);
  define_products(module);
  define_weights(module);
  define_routing(module);
  define_kernels(module);
}

}  // namespace
}  // namespace tegula::python

NB_MODULE(_native, module) { tegula::python::define(module); }
