#include "kernel.hpp"

#include <algorithm>
#include <cstring>

#include "fail.hpp"

namespace tegula::detail {

struct KernelBinding {
  static void launch(const Kernel& kernel, const LaunchArgs& args,
                     std::span<const KernelArgument> arguments) {
    kernel.launch_erased(args, arguments);
  }

  static void launch(const tile::Kernel& kernel, const tile::LaunchArgs& args,
                     std::span<const tile::detail::Argument> arguments) {
    kernel.launch_erased(args, arguments);
  }

  static bool may_write(const Kernel& kernel, size_t parameter) {
    return kernel.may_write(parameter);
  }

  static std::span<const tile::detail::Parameter> parameters(const tile::Kernel& kernel) {
    const tile::detail::Signature& signature = kernel.signature();
    return std::span(signature.parameters).first(signature.parameter_count);
  }
};

}  // namespace tegula::detail

namespace tegula::python {
namespace {

namespace nb = nanobind;
using detail::KernelBinding;
using tile::detail::Number;
using tile::detail::ParameterType;
using Kind = ParameterType::Kind;

// The bits of one argument. Its memory comes from new, so any of our types may be read there.
using Bits = std::vector<std::byte>;

Bits bits_of(const void* data, size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  return {first, first + size};
}

template <class T>
Bits bits_of(const T& value) {
  return bits_of(&value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): it may be a pointer
}

Number number_of(nb::dlpack::dtype element) {
  using enum nb::dlpack::dtype_code;
  if (element.lanes != 1) return Number::other;
  switch (static_cast<nb::dlpack::dtype_code>(element.code)) {
    case Int:
      return Number::signed_integer;
    case UInt:
    case Bool:
      return Number::unsigned_integer;
    case Float:
      return Number::floating;
    case Bfloat:
      return Number::bfloat;
    case Float8_E4M3FN:
      return Number::e4m3;
    case Float8_E5M2:
      return Number::e5m2;
    default:
      return Number::other;
  }
}

struct TileArgument {
  ParameterType type;
  Bits bits;
};

// It keeps the array's own type and rank, which the launch checks against the parameter's.
TileArgument from_array(const Array& array, const ParameterType& wanted, size_t position) {
  const int bytes = array.element_bytes();
  const Number number = number_of(array.element());
  ParameterType type = {Kind::pointer, number, bytes, bytes, 0, array.is_writable()};
  if (wanted.kind == Kind::pointer && !array.is_contiguous()) {
    fail(ErrorCode::invalid_argument,
         "argument {} is {} and not contiguous, but the parameter is a pointer, which has no "
         "strides.\n  Pass a contiguous copy, or declare the parameter as a tensor_span.",
         position + 1, to_string(array));
  }
  if (wanted.kind == Kind::pointer) return {type, bits_of(array.data())};

  type.kind = Kind::span;
  type.rank = array.rank();
  const auto all = [&](int64_t Dimension::*field) {
    return tile::extents{array.from_end(3).*field, array.from_end(2).*field,
                         array.from_end(1).*field, array.from_end(0).*field};
  };
  const tile::layout_strided_mapping mapping(all(&Dimension::extent), all(&Dimension::stride));
  return {type, bits_of(tile::tensor_span(array.data(), mapping))};
}

template <class T>
std::optional<Bits> integer_bits(nb::handle value) {
  T integer = 0;
  // nanobind would cut the fraction off a float.
  const bool fits = PyIndex_Check(value.ptr()) != 0 &&
                    nb::try_cast(nb::steal(PyNumber_Index(value.ptr())), integer);
  return fits ? std::optional(bits_of(integer)) : std::nullopt;
}

template <class T8, class T16, class T32, class T64>
std::optional<Bits> integer_bits(nb::handle value, int bytes) {
  if (bytes == 1) return integer_bits<T8>(value);
  if (bytes == 2) return integer_bits<T16>(value);
  return bytes == 4 ? integer_bits<T32>(value) : integer_bits<T64>(value);
}

// Nothing if the parameter cannot take the value.
std::optional<Bits> value_bits(nb::handle value, const ParameterType& wanted) {
  if (wanted.kind != Kind::value) return std::nullopt;
  if (nb::bytes bytes; nb::try_cast(value, bytes)) {
    if (std::cmp_not_equal(bytes.size(), wanted.bytes)) return std::nullopt;
    return bits_of(bytes.data(), bytes.size());
  }
  if (wanted.number == Number::signed_integer) {
    return integer_bits<int8_t, int16_t, int32_t, int64_t>(value, wanted.bytes);
  }
  if (wanted.number == Number::unsigned_integer) {
    return integer_bits<uint8_t, uint16_t, uint32_t, uint64_t>(value, wanted.bytes);
  }
  double number = 0;
  if (wanted.number == Number::other || !nb::try_cast(value, number)) return std::nullopt;
  if (wanted.bytes == sizeof(double)) return bits_of(number);
  const auto narrow = static_cast<float>(number);
  if (wanted.number == Number::bfloat) return bits_of(bfloat16_t(narrow));
  if (wanted.number == Number::tf32) return bits_of(tfloat32_t(narrow));
  if (wanted.number == Number::e4m3) return bits_of(float8_e4m3_t(narrow));
  if (wanted.number == Number::e5m2) return bits_of(float8_e5m2_t(narrow));
  return wanted.bytes == sizeof(float) ? bits_of(narrow) : bits_of(half_t(narrow));
}

TileArgument from_value(nb::handle value, const ParameterType& wanted, size_t position) {
  if (std::optional<Bits> bits = value_bits(value, wanted)) return {wanted, std::move(*bits)};
  const char* kind = wanted.number == Number::other              ? "an object"
                     : wanted.number == Number::signed_integer   ? "a signed integer"
                     : wanted.number == Number::unsigned_integer ? "an unsigned integer"
                                                                 : "a floating-point number";
  fail(ErrorCode::unsupported, "argument {} is {:.60}, and the parameter takes {}.", position + 1,
       nb::repr(value).c_str(),
       wanted.kind == Kind::value ? fmt::format("{} of {} bytes", kind, wanted.bytes) : "an array");
}

}  // namespace

Device kernel_device(const Array& array) {
  if (array.gpu()) return *array.gpu();
  const Device host = Device::for_host_data();
  return host.name() == "cpu" ? Device("emulated:sm_90a") : host;
}

void launch(const Kernel& kernel, const nb::list& arguments, std::optional<Dim3> grid,
            LaunchArgs args) {
  std::vector<Bits> values;
  std::vector<detail::KernelArgument> erased;
  for (const nb::handle argument : arguments) {
    auto kind = detail::NumberKind::other;
    if (nb::isinstance<nb::tuple>(argument)) {
      const auto bytes = nb::cast<nb::bytes>(argument[0]);
      values.push_back(bits_of(bytes.data(), bytes.size()));
      kind = static_cast<detail::NumberKind>(nb::cast<int>(argument[1]));
    } else {
      values.push_back(bits_of(nb::cast<const Array&>(argument).data()));
    }
    erased.push_back({values.back().data(), values.back().size(), kind});
  }
  const nb::gil_scoped_release unlocked;
  args.grid = grid ? *grid : Dim3{static_cast<uint32_t>(kernel.resident_blocks(args))};
  KernelBinding::launch(kernel, args, erased);
}

void launch(const tile::Kernel& kernel, const nb::list& arguments, std::optional<Dim3> grid,
            Stream stream) {
  const auto parameters = KernelBinding::parameters(kernel);
  if (arguments.size() != parameters.size()) {
    fail(ErrorCode::invalid_argument, "arguments: the kernel takes {}, and was given {}.",
         parameters.size(), arguments.size());
  }
  std::vector<TileArgument> values;
  std::vector<tile::detail::Argument> erased;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const nb::object argument = arguments[i];
    const ParameterType& wanted = parameters[i].type;
    values.push_back(nb::isinstance<Array>(argument)
                         ? from_array(nb::cast<const Array&>(argument), wanted, i)
                         : from_value(argument, wanted, i));
    erased.push_back({values.back().type, values.back().bits.data()});
  }
  const nb::gil_scoped_release unlocked;
  KernelBinding::launch(kernel, {grid ? *grid : Dim3{kernel.resident_blocks()}, stream}, erased);
}

bool may_write(const Kernel& kernel, size_t parameter) {
  return KernelBinding::may_write(kernel, parameter);
}

bool may_write(const tile::Kernel& kernel, size_t parameter) {
  const auto parameters = KernelBinding::parameters(kernel);
  return parameter < parameters.size() && parameters[parameter].type.is_writable;
}

}  // namespace tegula::python
