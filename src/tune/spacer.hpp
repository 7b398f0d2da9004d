// The ordinary kernel that follows each timed call. In a model, a product's neighbours are other
// people's kernels, which do not signal their end early.
#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace tegula::tuning {

class Spacer {
 public:
  explicit Spacer(runtime::Backend& backend);

  // Adds 1 to 4096 floats.
  void launch(Stream stream) const;

 private:
  std::shared_ptr<void> floats_;
  std::shared_ptr<const runtime::Kernel> kernel_;
};

}  // namespace tegula::tuning
