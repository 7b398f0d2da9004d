// The vendor's library, which benchmarks race. Tegula itself never calls it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/shape.hpp"
#include "tune/workbench.hpp"

namespace tegula::tools {

class Baseline {
 public:
  virtual ~Baseline() = default;

  // With its version.
  virtual std::string name() const = 0;

  // Each algorithm that its heuristic offers, its favourite first. Empty if there is none. The
  // shape is one that peer_of() gives, and the workbench holds it.
  virtual std::vector<tuning::Contender> algorithms(const Shape& shape,
                                                    const tuning::Workbench& workbench) = 0;
};

// Whether it has the epilogue: a bias, then ReLU or the tanh form of GELU.
bool baseline_fuses(std::span<const Stage> epilogue);

// Some of its algorithms add partial sums in the output's type. They may race all the same.
double baseline_roundoff(const Shape& shape);

// Null, with a note of the reason, if the device has none.
std::unique_ptr<Baseline> find_baseline(Device device);

// Times every algorithm briefly, then races the best few. Empty if none of them works.
std::optional<tuning::Contender> fastest_algorithm(const tuning::Workbench& workbench,
                                                   const std::vector<tuning::Contender>& algorithms,
                                                   double round_seconds);

// Defined only in a build that found cuBLASLt's header. Throws ErrorCode::unavailable.
std::unique_ptr<Baseline> load_cublaslt(Device device);

}  // namespace tegula::tools
