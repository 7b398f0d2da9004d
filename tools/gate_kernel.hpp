// The second kernel of a gated product that is not fused.
#pragma once

#include <tegula/gemm.hpp>
#include <tegula/program.hpp>

#include "tools/shape.hpp"

namespace tegula::tools {

class GateKernel {
 public:
  GateKernel(Device device, const Shape& shape);

  // Stores activation(gate) * up in D. The rows of both lie `pitch` elements apart.
  void launch(const void* up, const void* gate, int64_t pitch, const GemmArgs& args,
              bool is_dependent) const;

 private:
  int width_;  // the elements that one thread takes
  Kernel kernel_;
};

}  // namespace tegula::tools
