// An array of any framework, as DLPack describes it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nanobind/ndarray.h>

#include <tegula/device.hpp>
#include <tegula/types.hpp>

namespace tegula::python {

using Shape = std::vector<int64_t>;

struct Dimension {
  int64_t extent = 1;
  int64_t stride = 0;
};

inline constexpr uintptr_t alignment_that_counts = 256;

// Of packed weights: the fields of their Packing, then K and N.
using WeightKind = std::array<int64_t, 7>;

inline Packing packing_of(const WeightKind& kind) {
  return {static_cast<WeightFormat>(kind[0]), static_cast<int>(kind[1]),
          static_cast<DataType>(kind[2]), kind[3] != 0, kind[4] != 0};
}

class Array {
 public:
  using Memory = nanobind::ndarray<nanobind::ro>;

  // `type`, if there is one, is that of the elements, whatever `memory` says.
  Array(Memory memory, std::optional<Device> gpu, bool is_writable,
        std::optional<DataType> type = {});

  // Only a description, for planning. It is where the other arrays are.
  static Array nowhere(const Shape& shape, const Shape& strides, const std::string& type,
                       uintptr_t address);

  // The weights that these bytes hold, with a matrix in each row of them.
  Array packed(const WeightKind& kind) const;

  const Packing& packing() const { return packing_; }

  // The same description, which keeps no memory alive.
  Array without_memory() const;

  bool has_memory() const { return reinterpret_cast<uintptr_t>(data()) >= alignment_that_counts; }

  // Whether it belongs to no device.
  bool is_nowhere() const { return is_nowhere_; }

  const void* data() const { return memory_.data(); }

  nanobind::dlpack::dtype element() const { return element_; }

  int element_bytes() const { return element_.bits * element_.lanes / 8; }

  // Nothing for elements that no product takes, such as int64.
  std::optional<DataType> type() const;

  int rank() const { return static_cast<int>(memory_.ndim()); }

  // Counts from the last dimension, which is 0. One that is absent or of extent 1 has stride 0.
  Dimension from_end(int index) const;

  Shape shape() const;

  nanobind::dlpack::device place() const { return {memory_.device_type(), memory_.device_id()}; }

  // Nothing for host memory.
  const std::optional<Device>& gpu() const { return gpu_; }

  // Where its products run.
  Device device() const { return gpu_ ? *gpu_ : Device::for_host_data(); }

  // Whether the producer allows writes, and would see them.
  bool is_writable() const { return is_writable_; }

  // From its data to past its last byte, if no stride is negative.
  int64_t reach() const;

  bool is_contiguous() const;

 private:
  Memory memory_;
  nanobind::dlpack::dtype element_;
  std::optional<Device> gpu_;
  bool is_writable_;
  bool is_nowhere_ = false;
  Packing packing_;
  Memory packed_bytes_;  // which `memory_` then only describes
};

// "(3, 4)", as Python prints it.
std::string to_string(const Shape& shape);

// "(3, 4) of float16 on cuda:0"
std::string to_string(const Array& array);

}  // namespace tegula::python
