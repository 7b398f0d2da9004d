// Runs each line of the manual that starts with `tegula`.
#include "support/manual.hpp"

#include <algorithm>
#include <sstream>

#include "base/files.hpp"
#include "cli/tegula.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

namespace fs = std::filesystem;

struct Sample {
  std::string arguments;
  // The first line that the page shows it to print, if it shows any.
  std::string output = {};
};

std::vector<Sample> samples_of(const fs::path& page) {
  std::vector<Sample> samples;
  for (const std::string_view language : {"sh", "console"}) {
    const std::string start = language == "sh" ? "tegula " : "$ tegula ";
    for (const std::string& block : blocks_of(page, language)) {
      std::istringstream lines(block);
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with(start)) continue;
        samples.push_back({line.substr(0, line.find(" #")).substr(start.size())});
        if (language == "console") std::getline(lines, samples.back().output);
      }
    }
  }
  return samples;
}

bool needs_a_gpu(const std::string& arguments) {
  const auto is = [&](const char* command) { return arguments.starts_with(command); };
  return (is("gemm") || is("explain") || is("bench") || is("tune") || is("warm") || is("latency") ||
          is("verify")) &&
         !has(arguments, "--device") && !has(arguments, "--arch");
}

// Works in a folder of its own, which has the files that the samples name.
class Manual : public WithEmptyCache {
 protected:
  Manual() {
    for (const char* name : {"bench", "examples"}) fs::create_symlink(source / name, root / name);
    write_file_atomically(root / "shapes.csv", blocks_of("docs/tuning.md", "csv").at(0));
    fs::current_path(root);
  }

  ~Manual() override { fs::current_path(source); }

  static testing::AssertionResult works(const Sample& sample) {
    // With a GPU that is nowhere, the flags are read and nothing more.
    if (needs_a_gpu(sample.arguments)) {
      return ends(tegula(sample.arguments + " --device cuda:99"), 1, "", "is not here");
    }
    // A range of M has dozens of kernels, and other tests compile some.
    const bool is_long = sample.arguments.starts_with("warm") && has(sample.arguments, ":");
    const Outcome outcome = tegula(sample.arguments + (is_long ? " --list" : ""));
    // The compiler for that card is not installed.
    if (outcome.status == 1 && has(outcome.err, "Install")) return testing::AssertionSuccess();
    const bool shows_a_refusal = sample.output.starts_with("note:");
    return ends(outcome, shows_a_refusal ? 1 : 0, sample.output);
  }

  const fs::path source = fs::current_path();
};

TEST_F(Manual, EveryCommandWorks) {
  std::vector<fs::path> pages = {source / "README.md"};
  std::ranges::copy(fs::directory_iterator(source / "docs"), std::back_inserter(pages));
  int count = 0;
  for (const fs::path& page : pages) {
    for (const Sample& sample : samples_of(page)) {
      EXPECT_TRUE(works(sample)) << page << ": tegula " << sample.arguments;
      ++count;
    }
  }
  EXPECT_GE(count, 15);
}

TEST_F(Manual, TheShapeFilesOfTheManualAndTheBenchmarkPlanWhole) {
  for (const std::string file : {"shapes.csv", "bench/shapes.csv", "bench/fused.csv"}) {
    const Outcome outcome = tegula("warm --list --arch h100 " + file);
    EXPECT_TRUE(ends(outcome, 0, "shapes on NVIDIA H100")) << file;
    EXPECT_FALSE(has(outcome.out, "skipped") || has(outcome.err, "line")) << outcome;
  }
}

}  // namespace
}  // namespace tegula::test
