// What the shortcuts of whole layers share.
#pragma once

#include <tegula/gemm.hpp>

#include "dlpack.hpp"
#include "framework_memory.hpp"
#include "operand.hpp"

namespace tegula::python {

// Launches a layer's products beside one of its tensors, on the stream that is current there.
class LayerLaunches {
 public:
  // `array` is the view of `tensor`. Unless it `waits`, a missing kernel makes a launch fail.
  LayerLaunches(nanobind::handle framework, const Exchange& exchange, nanobind::handle tensor,
                const Array& array, const GemmOptions& options, bool waits)
      : memory_(framework, tensor),
        stream_(exchange.current_stream(array)),
        options_(options),
        waits_(waits) {
    options_.device = array.device();
  }

  Stream stream() const { return stream_; }

  void lend(std::span<std::byte> spare) { memory_.lend(spare); }

  // Without the GIL. Returns whether it ran.
  bool multiply(GemmArgs args) {
    args.stream = stream_;
    args.options = options_;
    return memory_.gemm(args, waits_);
  }

 private:
  FrameworkMemory memory_;
  Stream stream_;
  GemmOptions options_;
  bool waits_;
};

// The first half of the columns, or the second.
inline ConstMatrix half_of(ConstMatrix matrix, int which) {
  matrix.columns /= 2;
  matrix.data = static_cast<const std::byte*>(matrix.data) +
                which * matrix.columns * matrix.column_stride * size_of(matrix.type);
  return matrix;
}

}  // namespace tegula::python
