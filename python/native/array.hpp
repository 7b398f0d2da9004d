// An array of any framework, as DLPack describes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nanobind/ndarray.h>

#include <tegula/types.hpp>

namespace tegula::python {

using Shape = std::vector<int64_t>;

struct Dimension {
  int64_t extent = 1;
  int64_t stride = 0;
};

class Array {
 public:
  // The type comes apart from the memory, since NumPy exports bfloat16 and FP8 only as integers.
  Array(nanobind::ndarray<nanobind::ro> memory, DataType type);

  const void* data() const { return memory_.data(); }

  DataType type() const { return type_; }

  int rank() const { return static_cast<int>(memory_.ndim()); }

  // Counts from the last dimension, which is 0. One that is absent or of extent 1 has stride 0.
  Dimension from_end(int index) const;

  Shape shape() const;

  // The GPU's number, or -1 for host memory.
  int gpu() const;

  // Whether the spans from first to last byte meet.
  bool may_overlap(const Array& other) const;
  bool may_overlap_itself() const;
  bool is_same_view(const Array& other) const;

 private:
  nanobind::ndarray<nanobind::ro> memory_;
  DataType type_;
};

// "(3, 4)", as Python prints it.
std::string to_string(const Shape& shape);

// "(3, 4) of f16 on GPU 0"
std::string to_string(const Array& array);

}  // namespace tegula::python
