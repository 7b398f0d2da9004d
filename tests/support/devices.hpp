// Runs a test on several devices, and reports it skipped on those that are not here.
// TEGULA_TEST_BLACKWELL=1 puts emulated:sm_100a in the place of emulated:sm_90a.
#pragma once

#include <optional>
#include <string>

#include <gtest/gtest.h>

#include <tegula/device.hpp>

namespace tegula::test {

class OnDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  Device device() const { return device_.value(); }

 private:
  std::optional<Device> device_;
};

// For an architecture such as "sm_90a", which needs its compiler but no GPU.
class WithCompiler : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
};

// "emulated:sm_80" as "emulated_sm_80", so that --gtest_filter='*cuda*' picks the GPU tests.
std::string device_test_name(const testing::TestParamInfo<const char*>& info);

}  // namespace tegula::test

#define TEGULA_EMULATED_AMD \
  "emulated:gfx90a", "emulated:gfx942", "emulated:gfx1100", "emulated:gfx1201"

#define TEGULA_TEST_ON(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), tegula::test::device_test_name)
