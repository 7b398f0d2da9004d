#include "array.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include "base/fail.hpp"

namespace tegula::python {
namespace {

namespace device = nanobind::device;

bool is_gpu(int kind) {
  return kind == device::cuda::value || kind == device::cuda_managed::value ||
         kind == device::rocm::value;
}

bool is_host(int kind) {
  return kind == device::cpu::value || kind == device::cuda_host::value ||
         kind == device::rocm_host::value;
}

// The first byte, and the one past the last.
std::pair<intptr_t, intptr_t> span_of(const Array& array) {
  const int bytes = size_of(array.type());
  auto begin = reinterpret_cast<intptr_t>(array.data());
  intptr_t end = begin + bytes;
  for (int i = 0; i < array.rank(); ++i) {
    const auto [extent, stride] = array.from_end(i);
    if (extent == 0) return {0, 0};
    (stride < 0 ? begin : end) += (extent - 1) * stride * bytes;
  }
  return {begin, end};
}

}  // namespace

Array::Array(nanobind::ndarray<nanobind::ro> memory, DataType type)
    : memory_(std::move(memory)), type_(type) {
  if (const int kind = memory_.device_type(); !is_gpu(kind) && !is_host(kind)) {
    fail(ErrorCode::invalid_argument,
         "matmul: an array of shape {} is on DLPack device type {}; it must be in host, CUDA or "
         "ROCm memory.",
         to_string(shape()), kind);
  }
}

Dimension Array::from_end(int index) const {
  if (index >= rank()) return {};
  const int axis = rank() - 1 - index;
  const int64_t extent = memory_.shape_ptr()[axis];
  return {extent, extent == 1 ? 0 : memory_.stride(axis)};
}

Shape Array::shape() const { return {memory_.shape_ptr(), memory_.shape_ptr() + rank()}; }

int Array::gpu() const { return is_gpu(memory_.device_type()) ? memory_.device_id() : -1; }

bool Array::may_overlap(const Array& other) const {
  const auto [begin, end] = span_of(*this);
  const auto [other_begin, other_end] = span_of(other);
  return begin < other_end && other_begin < end;
}

bool Array::may_overlap_itself() const {
  std::vector<std::pair<int64_t, int64_t>> by_stride;
  for (int i = 0; i < rank(); ++i) {
    const auto [extent, stride] = from_end(i);
    if (extent > 1) by_stride.emplace_back(std::abs(stride), extent);
  }
  std::sort(by_stride.begin(), by_stride.end());
  int64_t reach = 0;
  for (const auto& [stride, extent] : by_stride) {
    if (stride <= reach) return true;
    reach += (extent - 1) * stride;
  }
  return false;
}

bool Array::is_same_view(const Array& other) const {
  for (int i = 0; i < std::max(rank(), other.rank()); ++i) {
    if (from_end(i).stride != other.from_end(i).stride) return false;
  }
  return data() == other.data();
}

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string to_string(const Array& array) {
  return fmt::format("{} of {} {}", to_string(array.shape()), tegula::to_string(array.type()),
                     array.gpu() < 0 ? "in host memory" : fmt::format("on GPU {}", array.gpu()));
}

}  // namespace tegula::python
