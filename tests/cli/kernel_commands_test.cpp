// `tegula tma` and `tegula compile`, and the commands for an AMD card.
#include <unistd.h>

#include <gmock/gmock.h>

#include "base/files.hpp"
#include "cli/tegula.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(Tma, ExplainsARefusalAndPrintsArgumentsThatWork) {
  const Outcome refused =
      tegula("tma --dtype u16 --dims 16,128 --strides 1,16 --box 16,128 --element-strides 1,16");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.out, HasSubstr("strides[0] is 1 byte"));
  EXPECT_THAT(refused.out, HasSubstr("element_strides[1] is 16"));
  const std::string advice = refused.out.substr(refused.out.rfind("tma "));
  EXPECT_EQ(advice,
            "tma --dtype u16 --dims 16,128 --strides 32 --box 16,128 --element-strides 1,1\n");
  EXPECT_EQ(tegula(advice).status, 0);
}

TEST(Tma, TellsTheDriversVerdictFromWrongUsage) {
  const std::pair<const char*, int> cases[] = {
      {"f16 --dims 64 --box 64 --address 0x7f0000000010 --swizzle 128 --oob-fill nan", 0},
      {"f16 --dims 64 --box 64 --address 8", 1},
      {"f16 --dims 64 --box 64 --swizzle 64", 1},
      {"f16 --dims 64 --box 64 --interleave 16", 1},
      {"u16 --dims 64 --box 64 --oob-fill nan", 1},
      {"u8 --dims 16,1,1,1,1,1 --strides 16,16,16,16,16 --box 16,1,1,1,1,1", 1},
      {"f17 --dims 64 --box 64", 2},
      {"f16 --dims 64,2 --box 64,2", 2},
      {"f16 --dims 64 --box 64,2", 2},
      {"f16 --dims 64x --box 64", 2},
      {"f16 --dims 64 --box 4294967360", 2},
      {"f16 --dims 64,2 --strides=-128 --box 64,2", 2}};
  for (const auto& [flags, status] : cases) {
    const Outcome outcome = tegula(std::string("tma --dtype ") + flags);
    EXPECT_EQ(outcome.status, status) << flags << outcome;
    if (status != 1) continue;
    EXPECT_EQ(tegula(outcome.out.substr(outcome.out.rfind("tma "))).status, 0) << outcome;
  }
}

class TmaRun : public OnDevice {};

TEST_P(TmaRun, CopiesABoxAndChecksIt) {
  std::vector<std::string> cases = {
      "u16 --dims 64,10 --strides 128 --box 16,10 --swizzle 128",
      "u16 --dims 64,10 --strides 128 --box 24,6 --swizzle 64 --element-strides 2,1",
      "u8 --dims 100 --box 128 --address 16",
      "bf16 --dims 50,9 --strides 112 --box 64,16 --swizzle 128",
      "f64 --dims 8,20 --strides 64 --box 8,15 --element-strides 1,2 --swizzle 64",
      "i32 --dims 8,3,2,2,3 --strides 32,96,0,4096 --box 8,4,2,2,2 --swizzle 32"};
  if (device().name().starts_with("cuda")) {
    cases.insert(cases.end(),
                 {"tf32 --dims 5,3,2 --strides 32,96 --box 8,4,2 --oob-fill nan",
                  "f16 --dims 5,3,2,2 --strides 16,48,96 --box 8,4,2,2 --oob-fill nan"});
  }
  for (const std::string& flags : cases) {
    const Outcome outcome = tegula("tma --run --device " + device().name() + " --dtype " + flags);
    EXPECT_EQ(outcome.status, 0) << flags << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("all are right"));
  }
}

TEGULA_TEST_ON(TmaRun, "emulated:sm_90a", "cuda:0");

class Compile : public WithEmptyCache {
 protected:
  void SetUp() override {
    write_file_atomically(source, R"(
        template <class T> __global__ void fill(T* data) {
          __shared__ volatile T staged[SIZE];
          data[0] = staged[threadIdx.x];
        })");
    const Outcome probe = tegula(command + " -D SIZE=1");
    if (probe.status != 0 && probe.err.find("Install") != std::string::npos) GTEST_SKIP() << probe;
  }

  const std::string source = root / "fill.cu";
  const std::string output = root / "fill.cubin";
  const std::string command = "compile " + source + " --arch sm_90a";
};

TEST_F(Compile, ReportsResourcesAndWritesTheBinary) {
  const Outcome outcome = tegula(command + " --entry fill<double> -D SIZE=25 -o " + output);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("fill<double>.*registers +[1-9].*shared memory +"
                                                  "200 bytes.*spills +0 bytes"));
  EXPECT_THAT(read_file(output, size_t{1} << 20), testing::StartsWith("\177ELF"));
  EXPECT_THAT(tegula(command + " -D SIZE=1").out, HasSubstr("--entry"));
}

TEST_F(Compile, TakesATileFunctionByItsName) {
  const std::string flags = " --arch sm_80 --entry vector_add<float,256>";
  EXPECT_TRUE(ends(tegula("compile examples/tiles/vector_add.cu" + flags), 0, "registers"));
}

TEST_F(Compile, WritesNothingWhenItFails) {
  const Outcome outcome = tegula(command + " --entry fill<int> -o " + output);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("fill.cu(3)"));
  EXPECT_FALSE(fs::exists(output));
  EXPECT_EQ(tegula(command + " -D SIZE=1 -o " + source).status, 2);
  EXPECT_EQ(tegula("compile " + source + " --arch sm_70").status, 2);
}

TEST(Explain, KnowsAnAmdCard) {
  EXPECT_TRUE(
      ends(tegula("explain --m 4096 --n 4096 --k 4096 --arch gfx942"), 0, "matrix instructions"));
}

class ForAmd : public WithCompiler {};

TEST_P(ForAmd, CompilesAndWarms) {
  const std::string arch = std::string(" --arch ") + GetParam();
  EXPECT_TRUE(ends(tegula("compile examples/fragments/gemm.cu" + arch), 0, "registers"));
  const std::string folder = testing::TempDir() + "tegula-" + std::to_string(getpid());
  EXPECT_TRUE(ends(tegula("warm --m 16 --n 64 --k 64 --folder " + folder + arch), 0, "Added 1 to"));
  EXPECT_GT(fs::remove_all(folder), 1);
}

TEGULA_TEST_ON(ForAmd, "gfx942");

}  // namespace
}  // namespace tegula::test
