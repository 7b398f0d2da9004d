// The kernel families. A new one is named here, and in no other shared file.
#pragma once

#include <variant>

#include "plan/blackwell/constants.hpp"
#include "plan/blackwell/options.hpp"
#include "plan/cost/constants.hpp"
#include "plan/direct/constants.hpp"
#include "plan/direct/options.hpp"
#include "plan/hopper/constants.hpp"
#include "plan/hopper/options.hpp"
#include "plan/portable/constants.hpp"
#include "plan/portable/options.hpp"
#include "plan/solo/constants.hpp"
#include "plan/solo/options.hpp"
#include "plan/thin/constants.hpp"
#include "plan/thin/options.hpp"

namespace tegula::plan {

// A batch-invariant product keeps to the first that can run it.
using FamilyOptions = std::variant<hopper::Options, portable::Options, thin::Options,
                                   blackwell::Options, direct::Options, solo::Options>;

// All the constants of the cost model, in the same order.
struct Calibration : cost::Constants,
                     hopper::Constants,
                     portable::Constants,
                     thin::Constants,
                     blackwell::Constants,
                     direct::Constants,
                     solo::Constants {};

}  // namespace tegula::plan
