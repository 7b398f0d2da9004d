#include <tegula/program.hpp>

#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

class Programs : public OnDevice {
 protected:
  Kernel scale(const char* define = "OFFSET=1") const {
    return Program::from_file("tests/runtime/kernels/scale.cu", {define})
        .kernel(device(), "scale<int, 3>");
  }
};

TEST_P(Programs, InstantiateByNameWithDefines) {
  const Buffer values(device(), std::vector(40, 2));
  scale().launch({.grid = {2}, .block = {32}}, values.data(), 39U);
  scale("OFFSET=(50 + 50)").launch({.grid = {1}, .block = {32}}, values.data(), 1U);
  scale().launch({.grid = {0}, .block = {32}}, values.data(), 40U);
  std::vector expected(40, 7);
  expected.front() = 121;
  expected.back() = 2;
  EXPECT_EQ(values.read(), expected);
  EXPECT_GE(scale().resident_blocks({.block = {32}}), device().backend().description().sm_count);
}

TEST_P(Programs, RefuseAWrongLaunch) {
  const Kernel kernel = scale();
  int* const none = nullptr;
  EXPECT_TRUE(fails_with(invalid, "takes 2, and was given 1", [&] { kernel.launch({}, none); }));
  EXPECT_TRUE(fails_with(invalid, "argument 2", [&] { kernel.launch({}, none, size_t{0}); }));
  EXPECT_TRUE(fails_with(invalid, "it is a floating-point number, and the parameter is an integer",
                         [&] { kernel.launch({}, none, 1.0F); }));
  kernel.launch({}, none, 0.0F);
  const auto refuses = [&](std::string_view text, const LaunchArgs& launch) {
    return fails_with(invalid, text, [&] { kernel.launch(launch, none, 0U); });
  };
  EXPECT_TRUE(refuses("block: 2048", {.block = {64, 32}}));
  EXPECT_TRUE(refuses("block: 0", {.block = {0}}));
  EXPECT_TRUE(refuses("grid: 1 x 65536", {.grid = {1, 65536}}));
  EXPECT_TRUE(refuses("grid: 3", {.grid = {3}, .cluster = 2}));
  EXPECT_TRUE(refuses("cluster: 0", {.cluster = 0}));
  EXPECT_TRUE(refuses("shared_bytes: 1000000", {.shared_bytes = 1000000}));
}

TEST_P(Programs, ReportErrorsAtTheUsersLine) {
  const Program program = Program::from_file("tests/runtime/kernels/scale.cu");
  const auto compile = [&] { program.kernel(device(), "scale<int, 3>"); };
  const bool emulated = device().backend().uses_host_memory();
  EXPECT_TRUE(
      fails_with(ErrorCode::compile_failed, emulated ? "scale.cu:10" : "scale.cu(10)", compile));
}

TEGULA_TEST_ON(Programs, "emulated:sm_90a", "cuda:0");

class UserSource : public WithCompiler {};

TEST_P(UserSource, MayHaveItsOwnIntegerTypes) {
  const Program program = Program::from_file("tests/runtime/kernels/scale.cu", {"OFFSET=1"});
  EXPECT_EQ(program.compile(GetParam(), "scale<int, 3>").kernels.size(), 1);
}

TEST_P(UserSource, HasItsSyntaxErrorReportedAtItsLine) {
  const Program program = Program::from_file("tests/runtime/kernels/scale.cu", {"OFFSET=}"});
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "scale.cu(10)",
                         [&] { program.compile(GetParam(), "scale<int, 3>"); }));
}

TEGULA_TEST_ON(UserSource, "sm_90a");

TEST(Program, RefusesBadInput) {
  EXPECT_TRUE(fails_with(ErrorCode::io, "missing.cu", [] { Program::from_file("missing.cu"); }));
  EXPECT_TRUE(fails_with(ErrorCode::io, "limit", [] { Program::from_file("/dev/zero"); }));
  EXPECT_TRUE(fails_with(invalid, "byte 1", [] { Program(std::string("a\0b", 3)); }));
  for (const char* define : {"", "=1", "1A", "-I/tmp", "A=1\nint b;"}) {
    EXPECT_TRUE(fails_with(invalid, "define", [&] { Program("", {define}); })) << define;
  }
  const Device cpu("cpu");
  EXPECT_TRUE(fails_with(invalid, "entry", [&] { Program("").kernel(cpu, ""); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::unsupported, "emulated", [&] { Program("").kernel(cpu, "k"); }));
}

}  // namespace
}  // namespace tegula::test
