// Chooses the configurations to force, and how many cases a device can afford.
#pragma once

#include <vector>

#include "plan/planner.hpp"
#include "runtime/backend.hpp"
#include "support/gemm_case.hpp"

namespace tegula::test {

// The kernel of `config` under each kind of schedule that can run the problem: alone, sharing
// operands in a cluster, splitting K in one, and streaming K.
std::vector<plan::Config> schedules_of(plan::Config config, const plan::Problem& problem,
                                       const plan::DeviceDescription& device);

// The case under each schedule of each kernel. An emulator takes one kernel of each style:
// portable, plain, swapped and ping-pong.
std::vector<GemmCase> with_each_schedule(Device device, const GemmCase& x);

// The case in the planner's favourite configuration of that family, and in others that are spread
// over the rest: `count` in all, if there are so many. Throws if there is none.
std::vector<GemmCase> spread_over_family(std::string_view family, const GemmCase& x, Device device,
                                         size_t count);

// On an emulator nearly every case is a kernel of its own, and compiling is what takes the time.
// TEGULA_TEST_ALL=1 makes it run as much as a GPU does.
bool runs_everything(Device device);

// All of them, or else `count` spread over them. Each emulated device gets others.
std::vector<GemmCase> some_of(Device device, std::vector<GemmCase> cases, size_t count);

}  // namespace tegula::test
