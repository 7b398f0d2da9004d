// What the planner asks of a kernel family. Its code is in the folder of its name.
#pragma once

#include "plan/config.hpp"
#include "plan/device_description.hpp"
#include "plan/problem.hpp"

namespace tegula::plan {

class Menu;
struct Estimate;

// A and B as a kernel finds them. One that it cannot read in its own order counts as strided.
struct Operands {
  Operand a;
  Operand b;
  kernels::Multiplied multiplied;
};

struct Resources {
  int threads;  // of a block, as is the shared memory
  int shared_bytes;
  // Groups of rows are cut at multiples of this from their start.
  int row_grain;
  // Its loads in flight wait in L1, so that should have what shared memory can spare.
  bool prefers_cache = false;
  // Otherwise each tile gets a block of its own where it can, and the device evens out their loads.
  bool is_persistent = true;
};

class Family {
 public:
  virtual ~Family() = default;

  virtual std::string_view name() const = 0;

  virtual std::vector<Word> words(Config& config) const { return words_of(config); }

  // Names its code for the device that has never run on such a card, or null. See untried.hpp.
  virtual const char* untried_code(const DeviceDescription& /*device*/) const { return nullptr; }

  // Whether the configuration runs that code.
  virtual bool is_untried(const Config& /*config*/) const { return false; }

  // Offers the configurations that are worth ranking.
  virtual void propose(Menu& menu) const = 0;

  // Fills in the choices that follow from the rest by rule.
  virtual void add_hints(Config& /*config*/, const Problem& /*problem*/,
                         const DeviceDescription& /*device*/) const {}

  // Why none of its kernels can run the problem, or null.
  virtual const char* objection(const Problem& problem, const DeviceDescription& device) const = 0;

  // Why this one cannot, or null. The configuration may come from a file, so only its schedule's
  // sizes are known to be sane. The members below may assume that there is no objection.
  virtual const char* objection(const Config& config, const Problem& problem,
                                const DeviceDescription& device) const = 0;

  // By default a kernel reads either order, and multiplies whole floats where they could be split.
  virtual Operands operands(const Config& /*config*/, const Problem& problem) const {
    using enum kernels::Multiplied;
    return {problem.a, problem.b, problem.a_format.multiplied == tf32 ? tf32 : as_stored};
  }

  // The matrices of a batch that one tile spans.
  virtual int bundle(const Config& /*config*/) const { return 1; }

  // The rows that a kernel folds into one part of a column's total, and the columns for a row's.
  virtual Coordinate part_size(const Config& /*config*/, const Problem& /*problem*/) const {
    return {1, 1};
  }

  virtual Resources resources(const Config& config, const Problem& problem,
                              const DeviceDescription& device) const = 0;

  // For one launch of a problem without groups.
  virtual Estimate estimate(const Config& config, const Problem& problem,
                            const DeviceDescription& device,
                            const Calibration& calibration) const = 0;

  // A factor on the estimate that settles near ties for reasons other than speed.
  virtual double handicap(const Config& /*config*/, const Problem& /*problem*/,
                          const DeviceDescription& /*device*/) const {
    return 1;
  }

  // The way from global memory to the stores, for explain().
  virtual std::string pipeline(const Config& config, const Problem& problem,
                               const DeviceDescription& device) const = 0;
};

}  // namespace tegula::plan
