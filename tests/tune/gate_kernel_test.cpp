// The kernel that finishes a gated product for the benchmarks' peer.
#include "tools/gate_kernel.hpp"

#include <cmath>

#include <gtest/gtest.h>

#include "tools/shape_file.hpp"

namespace tegula::tools {
namespace {

TEST(GateKernel, MultipliesByTheActivatedGate) {
  const Shape shape = parse_shapes("m,n,k,dtype,gate\n1,3,8,f32,silu", "").shapes.at(0);
  const std::array<float, 3> up = {1, 2, 3};
  const std::array<float, 3> gate = {0, 1, -1};
  std::array<float, 3> d = {};
  GateKernel(Device("emulated:sm_90a"), shape)
      .launch(up.data(), gate.data(), 3, {.a = {}, .b = {}, .d = row_major(d.data(), 1, 3)}, false);
  for (size_t i = 0; i < d.size(); ++i)
    EXPECT_NEAR(d.at(i), up.at(i) * gate.at(i) / (1 + std::exp(-gate.at(i))), 1e-5);
}

}  // namespace
}  // namespace tegula::tools
