#include "weights.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include <tegula/experts.hpp>
#include <tegula/weights.hpp>

#include "fail.hpp"
#include "operand.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

// A matrix, or a stack of them. Null is an absent one.
Matrix matrix_of(const char* name, const Array* array) {
  if (array == nullptr) return {};
  const std::optional<DataType> type = array->type();
  if (!type) {
    fail(ErrorCode::unsupported, "{} is {}, which is not one of Tegula's element types.", name,
         to_string(*array));
  }
  if (array->rank() != 2 && array->rank() != 3) {
    fail(ErrorCode::invalid_argument, "{} is {}; it must be a matrix, or a stack of them.", name,
         to_string(array->shape()));
  }
  return writable(stack_of(*array, *type));
}

SumRowsArgs sum_of(const Array& x, const Array& indices, const Array* weights, const Array& out,
                   uintptr_t stream) {
  return {matrix_of("x", &x),
          matrix_of("indices", &indices),
          matrix_of("out", &out),
          matrix_of("weights", weights),
          reinterpret_cast<Stream>(stream),
          x.device()};
}

// `allocate` is given a number of bytes, and returns an Array that it keeps alive.
WeightOptions options_of(const Array& beside, uintptr_t stream, nb::handle allocate = {}) {
  return {reinterpret_cast<Stream>(stream), beside.device(), [allocate](size_t bytes) {
            const nb::gil_scoped_acquire locked;
            const void* const data = nb::cast<const Array&>(allocate(bytes)).data();
            return std::shared_ptr<void>(const_cast<void*>(data), [](void*) {});
          }};
}

WeightKind kind_of(const ConstMatrix& weights) {
  const auto& [format, group_size, scale_type, has_zeros, is_modest] = weights.packing;
  return {static_cast<int>(format), group_size,        static_cast<int>(scale_type),
          has_zeros ? 1 : 0,        is_modest ? 1 : 0, weights.rows,
          weights.columns};
}

}  // namespace

void define_weights(nb::module_& module) {
  using Optional = const Array*;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("packed_bytes", [](const WeightKind& kind) {
    return detail::RecordLayout{packing_of(kind)}.matrix_bytes(kind[5], kind[6]);
  });
  module.def(
      "quantize",
      [](const Array& b, int format, std::optional<int> group_size, bool has_zeros,
         uintptr_t stream, nb::handle allocate) {
        return kind_of(quantize(matrix_of("b", &b), {WeightFormat{format}, group_size, has_zeros},
                                options_of(b, stream, allocate)));
      },
      "b"_a, "format"_a, "group_size"_a.none(), "has_zeros"_a, "stream"_a, "allocate"_a, unlocked);
  module.def(
      "pack",
      [](const Array& codes, const Array& scales, Optional zeros, Optional global_scale, int format,
         uintptr_t stream, nb::handle allocate) {
        const WeightParts parts = {matrix_of("codes", &codes), matrix_of("scales", &scales),
                                   matrix_of("zeros", zeros),
                                   matrix_of("global_scale", global_scale)};
        return kind_of(pack(parts, WeightFormat{format}, options_of(codes, stream, allocate)));
      },
      "codes"_a, "scales"_a, "zeros"_a.none(), "global_scale"_a.none(), "format"_a, "stream"_a,
      "allocate"_a, unlocked);
  module.def(
      "dequantize",
      [](const Array& weights, const Array& out, int64_t first_row, uintptr_t stream) {
        dequantize(matrix_of("weights", &weights), matrix_of("out", &out), options_of(out, stream),
                   first_row);
      },
      unlocked);
  module.def(
      "unpack",
      [](const Array& weights, const Array& codes, const Array& scales, Optional zeros,
         Optional global_scale, uintptr_t stream) {
        unpack(matrix_of("weights", &weights),
               {matrix_of("codes", &codes), matrix_of("scales", &scales), matrix_of("zeros", zeros),
                matrix_of("global_scale", global_scale)},
               options_of(codes, stream));
      },
      "weights"_a, "codes"_a, "scales"_a, "zeros"_a.none(), "global_scale"_a.none(), "stream"_a,
      unlocked);
}

void define_routing(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  const auto run_route = [](const Array& choices, const Array& offsets, const Array& rows,
                            const Array& sources, const Array& tokens, uintptr_t stream,
                            bool waits) {
    const auto start = [](const Array& array) {
      return static_cast<int32_t*>(const_cast<void*>(array.data()));
    };
    const RouteArgs args = {matrix_of("choices", &choices),
                            offsets.from_end(0).extent,
                            start(offsets),
                            start(rows),
                            start(sources),
                            start(tokens),
                            reinterpret_cast<Stream>(stream),
                            choices.device()};
    if (waits) route(args);
    return waits || try_route(args);
  };
  // The outputs are new, contiguous arrays of int32.
  module.def("route", run_route, unlocked);
  module.def(
      "warm_route",
      [](const Array& choices) {
        warm_route({.choices = matrix_of("choices", &choices), .device = choices.device()});
      },
      unlocked);
  module.def(
      "sum_rows",
      [](const Array& x, const Array& indices, const Array* weights, const Array& out,
         uintptr_t stream, bool waits) {
        const SumRowsArgs args = sum_of(x, indices, weights, out, stream);
        if (waits) sum_rows(args);
        return waits || try_sum_rows(args);
      },
      "x"_a, "indices"_a, "weights"_a.none(), "out"_a, "stream"_a, "waits"_a, unlocked);
  module.def(
      "warm_sum_rows",
      [](const Array& x, const Array& indices, const Array* weights, const Array& out) {
        warm_sum_rows(sum_of(x, indices, weights, out, 0));
      },
      "x"_a, "indices"_a, "weights"_a.none(), "out"_a, unlocked);
}

}  // namespace tegula::python
