#include <cstdint>

#include "backends/registry.hpp"
#include "base/shared_library.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

TEST(Device, IsFoundByName) {
  for (const Device device : Device::all()) EXPECT_EQ(Device(device.name()), device);
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "emulated:sm_1"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "cpu, ", [&] { Device{name}; })) << name;
  }
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, "cuda:999", [] { Device("cuda:999"); }));
}

TEST(Device, FollowsTheEnvironment) {
  const ScopedVariable emulated("TEGULA_DEVICE", "emulated:sm_80");
  EXPECT_EQ(Device::preferred().name(), "emulated:sm_80");
  EXPECT_EQ(backends::for_host_data().name(), "emulated:sm_80");
  const ScopedVariable gpu("TEGULA_DEVICE", "cuda:0");
  EXPECT_EQ(backends::for_host_data().name(), "cpu");
  const ScopedVariable wrong("TEGULA_DEVICE", "fast");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "TEGULA_DEVICE", Device::preferred));
}

TEST(AwaitedLibrary, IsSeenThoughAnEarlierSearchFailed) {
  AwaitedLibrary library("libBrokenLocale");  // of the C library, and used by nothing here
  EXPECT_FALSE(library.is_loaded());
  EXPECT_FALSE(library.is_loaded());
  keep_loaded("libBrokenLocale.so.1");
  EXPECT_TRUE(library.is_loaded());
  EXPECT_TRUE(library.is_loaded());
}

class Buffers : public OnDevice {};

TEST_P(Buffers, HoldTheirValues) {
  const std::vector values = {1, 2, 3};
  const Buffer buffer(device(), values);
  EXPECT_EQ(buffer.read(), values);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 256, 0);
  runtime::Backend& backend = device().backend();
  EXPECT_EQ(backends::place_of(buffer.data() + 2).owner(),
            backend.uses_host_memory() ? nullptr : &backend);
  EXPECT_TRUE(Buffer<int>(device(), 0).read().empty());
}

TEST_P(Buffers, SurviveRunningOutOfMemory) {
  for (const size_t size : {size_t{1} << 45, SIZE_MAX / 2}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::out_of_memory, "bytes", [&] { Buffer<int>(device(), size); }));
  }
  EXPECT_EQ(Buffer(device(), std::vector{7}).read()[0], 7);
}

TEGULA_TEST_ON(Buffers, "cpu", "emulated:sm_80", "cuda:0");

}  // namespace
}  // namespace tegula::test
