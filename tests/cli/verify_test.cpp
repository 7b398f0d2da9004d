#include <gmock/gmock.h>

#include <tegula/program.hpp>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "cli/tegula.hpp"
#include "plan/device_description.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/verification.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"
#include "tools/verify/instructions.hpp"
#include "tools/verify/isolation.hpp"

namespace tegula::test {
namespace {

using testing::HasSubstr;

// The probe of tcgen05.mma on a pair, with `statement` at the start of its kernel.
tools::Probe probe_with(const std::string& statement) {
  const std::vector<tools::Probe> probes = tools::probes_for(plan::describe_architecture("b200"));
  tools::Probe probe =
      *std::ranges::find(probes, "tcgen05.mma on a pair: e4m3", &tools::Probe::name);
  probe.source.text.insert(probe.source.text.find("Probe(a, b)"), statement);
  return probe;
}

std::vector<tools::CheckResult> results_of(const std::vector<tools::Check>& checks, int seconds) {
  const auto make = [&](const Progress&) { return tools::Checklist{{}, checks}; };
  return tools::run_isolated(make, seconds, [](const tools::CheckResult&) {}).results;
}

TEST(Verify, CatchesAWrongAHangingAndACrashingKernelAndGoesOn) {
  const Device device("emulated:sm_100a");
  std::vector<tools::Check> checks;
  for (const char* statement :
       {"b = a;", "for (volatile bool spins = true; spins;) {}", "__builtin_trap();", ""}) {
    const tools::Probe probe = probe_with(statement);
    // Compiled here, so that the time limit is the kernel's alone.
    runtime::load_cached(device.backend(), probe.source);
    checks.push_back(check_of(device, probe));
  }
  const std::vector<tools::CheckResult> results = results_of(checks, 4);
  ASSERT_EQ(results.size(), 4);
  EXPECT_THAT(results[0].remark, HasSubstr("the sum in row 0, column 0 is"));
  EXPECT_THAT(results[1].remark, HasSubstr("did not end within the time limit of 4 s"));
  EXPECT_THAT(results[2].remark, HasSubstr("the child process ended early"));
  EXPECT_FALSE(results[0].passed || results[1].passed || results[2].passed);
  EXPECT_TRUE(results[3].passed) << results[3].remark;
}

class Probes : public WithCompiler {};

TEGULA_TEST_ON(Probes, "sm_90a", "sm_100a", "sm_103a", "sm_120a");

// One for each instruction, or with TEGULA_TEST_ALL=1 every form.
TEST_P(Probes, CompileForTheCard) {
  int compiled = 0;
  for (const tools::Probe& probe : tools::probes_for({.model = "", .arch = GetParam()})) {
    if (!probe.name.ends_with("e4m3") && environment("TEGULA_TEST_ALL") != "1") continue;
    const Program program(probe.source.text, probe.source.defines);
    EXPECT_GT(program.compile(GetParam(), probe.source.entry).kernels.at(0).registers, 0);
    ++compiled;
  }
  EXPECT_GE(compiled, 2);
}

class VerifyCommand : public WithEmptyCache {
 protected:
  const std::string report = root / "report.json";
};

TEST_F(VerifyCommand, WritesAReportButVouchesForNoCardOnTheEmulator) {
  const Outcome outcome =
      tegula("verify --device emulated:sm_100a --family thin --report " + report);
  EXPECT_TRUE(ends(outcome, 0, "Passed all of"));
  const std::string text = read_file(report, 1 << 20);
  EXPECT_THAT(text, HasSubstr(R"("arch": "sm_100a")"));
  EXPECT_THAT(text, HasSubstr(R"("thin": true)"));
  EXPECT_FALSE(std::filesystem::exists(runtime::verification_file(folder, "NVIDIA B200")));
}

TEST_F(VerifyCommand, RefusesWhatItCannotCheck) {
  const auto verify = [&](const std::string& flags) {
    return tegula("verify --report " + report + " " + flags);
  };
  EXPECT_TRUE(ends(verify("--device cpu"), 1, "", "cpu runs no kernels"));
  EXPECT_TRUE(ends(verify("--device gpu"), 2, "", "is not a device"));
  EXPECT_TRUE(ends(verify("--family volta"), 2, "", "\"volta\" is not a kernel family"));
  EXPECT_TRUE(ends(verify("--device emulated:sm_80 --family blackwell"), 2, "", "has no kernels"));
  EXPECT_TRUE(ends(verify("--time-limit 0"), 2, "", "--time-limit"));
  EXPECT_TRUE(ends(tegula("verify --report " + report + "/inside"), 2, "", "cannot be written"));
  EXPECT_FALSE(std::filesystem::exists(report));
}

}  // namespace
}  // namespace tegula::test
