#include "support/devices.hpp"

#include <algorithm>

#include <tegula/error.hpp>
#include <tegula/program.hpp>

#include "base/environment.hpp"

namespace tegula::test {

void OnDevice::SetUp() {
  // Both would take too long for every run. Tests of Hopper's own kernel then skip themselves.
  const bool is_replaced =
      environment("TEGULA_TEST_BLACKWELL") == "1" && GetParam() == std::string("emulated:sm_90a");
  try {
    device_.emplace(is_replaced ? "emulated:sm_100a" : GetParam());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

void WithCompiler::SetUp() {
  try {
    Program("").compile(GetParam());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

std::string device_test_name(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace tegula::test
