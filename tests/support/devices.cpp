#include "support/devices.hpp"

#include <algorithm>

#include <tegula/error.hpp>
#include <tegula/program.hpp>

namespace tegula::test {

void OnDevice::SetUp() {
  try {
    device_.emplace(GetParam());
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
