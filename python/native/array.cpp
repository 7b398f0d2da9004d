#include "array.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include "fail.hpp"

namespace tegula::python {
namespace {

namespace dlpack = nanobind::dlpack;
using Code = dlpack::dtype_code;

// No address space is larger.
constexpr int64_t max_stride = int64_t{1} << 56;

struct KnownType {
  DataType type;
  dlpack::dtype element;
  const char* name;

  constexpr KnownType(DataType type, Code code, const char* name)
      : type(type),
        element{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1},
        name(name) {}
};

constexpr std::array<KnownType, 9> known_types = {{
    {DataType::bf16, Code::Bfloat, "bfloat16"},
    {DataType::f16, Code::Float, "float16"},
    {DataType::f32, Code::Float, "float32"},
    {DataType::f64, Code::Float, "float64"},
    {DataType::e4m3, Code::Float8_E4M3FN, "float8_e4m3fn"},
    {DataType::e5m2, Code::Float8_E5M2, "float8_e5m2"},
    {DataType::i8, Code::Int, "int8"},
    {DataType::i32, Code::Int, "int32"},
    {DataType::u8, Code::UInt, "uint8"},
}};

std::string name_of(dlpack::dtype element) {
  const auto* known = std::ranges::find(known_types, element, &KnownType::element);
  if (known != known_types.end()) return known->name;
  if (element.lanes != 1) {
    return fmt::format("{} x {}", element.lanes, name_of({element.code, element.bits, 1}));
  }
  switch (static_cast<Code>(element.code)) {
    case Code::Int:
      return fmt::format("int{}", element.bits);
    case Code::UInt:
      return fmt::format("uint{}", element.bits);
    case Code::Complex:
      return fmt::format("complex{}", element.bits);
    case Code::Float8_E4M3FNUZ:
      return "float8_e4m3fnuz";
    case Code::Float8_E5M2FNUZ:
      return "float8_e5m2fnuz";
    case Code::Bool:
      return "bool";
    default:
      return fmt::format("DLPack type {} with {} bits", element.code, element.bits);
  }
}

Array::Memory described(const Shape& shape, const Shape& strides, dlpack::dtype element,
                        uintptr_t address, dlpack::device place) {
  return {reinterpret_cast<const void*>(address % alignment_that_counts),
          shape.size(),
          reinterpret_cast<const size_t*>(shape.data()),
          {},
          strides.empty() ? nullptr : strides.data(),
          element,
          place.device_type,
          place.device_id};
}

}  // namespace

Array::Array(Memory memory, std::optional<Device> gpu, bool is_writable,
             std::optional<DataType> type)
    : memory_(std::move(memory)),
      element_(type ? std::ranges::find(known_types, *type, &KnownType::type)->element
                    : memory_.dtype()),
      gpu_(gpu),
      is_writable_(is_writable) {}

std::optional<DataType> Array::type() const {
  const auto* known = std::ranges::find(known_types, element_, &KnownType::element);
  return known != known_types.end() ? std::optional(known->type) : std::nullopt;
}

Dimension Array::from_end(int index) const {
  if (index >= rank()) return {};
  const int axis = rank() - 1 - index;
  const int64_t extent = memory_.shape_ptr()[axis];
  if (extent == 1) return {};
  const int64_t stride = memory_.stride(axis);
  if (stride < max_stride || element_bytes() == 0) return {extent, stride};
  // CuPy divides a negative stride's bytes as if they were unsigned.
  const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(stride) * element_bytes());
  return {extent, bytes / element_bytes()};
}

Shape Array::shape() const { return {memory_.shape_ptr(), memory_.shape_ptr() + rank()}; }

Array Array::nowhere(const Shape& shape, const Shape& strides, const std::string& type,
                     uintptr_t address) {
  const auto* known = std::ranges::find(known_types, type, &KnownType::name);
  if (known == known_types.end())
    fail(ErrorCode::unsupported, "{} is not one of Tegula's element types.", type);
  Array array(described(shape, strides, known->element, address, {}), std::nullopt, true);
  array.is_nowhere_ = true;
  return array;
}

Array Array::packed(const WeightKind& kind) const {
  const int64_t k = kind[5];
  const int64_t n = kind[6];
  Array array = *this;
  array.packing_ = packing_of(kind);
  const int64_t bytes = detail::RecordLayout{array.packing_}.matrix_bytes(k, n);
  if (type() != DataType::u8 || rank() < 1 || rank() > 2 || from_end(0).extent != bytes ||
      (bytes > 1 && from_end(0).stride != 1)) {
    fail(ErrorCode::invalid_argument,
         "packed weights of ({}, {}) take {} adjacent bytes, but their data is {}.", k, n, bytes,
         to_string(*this));
  }
  const std::array<size_t, 3> extents = {static_cast<size_t>(from_end(1).extent),
                                         static_cast<size_t>(k), static_cast<size_t>(n)};
  const std::array<int64_t, 3> strides = {from_end(1).stride, 0, 0};
  const int first = 2 - rank();
  array.packed_bytes_ = memory_;
  array.memory_ = {
      data(),   extents.size() - first, extents.data() + first, {}, strides.data() + first,
      element_, place().device_type,    place().device_id};
  return array;
}

Array Array::without_memory() const {
  Shape strides;
  for (int i = rank() - 1; i >= 0; --i) strides.push_back(from_end(i).stride);
  Array array = *this;
  array.packed_bytes_ = {};
  array.memory_ =
      described(shape(), strides, element_, reinterpret_cast<uintptr_t>(data()), place());
  return array;
}

int64_t Array::reach() const {
  int64_t elements = 1;
  for (int i = 0; i < rank(); ++i) {
    const auto [extent, stride] = from_end(i);
    if (extent == 0) return 0;
    elements += (extent - 1) * stride;
  }
  return elements * element_bytes();
}

bool Array::is_contiguous() const {
  int64_t size = 1;
  bool follows = true;
  for (int i = 0; i < rank(); ++i) {
    const auto [extent, stride] = from_end(i);
    follows &= extent == 1 || stride == size;
    size *= extent;
  }
  return follows || size == 0;
}

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string to_string(const Array& array) {
  return fmt::format("{} of {} {}", to_string(array.shape()),
                     array.packing()
                         ? fmt::format("packed {}", tegula::to_string(array.packing().format))
                         : name_of(array.element()),
                     array.gpu() ? "on " + array.gpu()->name() : "in host memory");
}

}  // namespace tegula::python
