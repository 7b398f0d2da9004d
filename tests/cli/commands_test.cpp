// The subcommands that take products, and those of the cache.
#include <algorithm>
#include <map>
#include <sstream>

#include <fmt/core.h>

#include "backends/registry.hpp"
#include "base/files.hpp"
#include "cli/tegula.hpp"
#include "runtime/disk_cache.hpp"
#include "support/runtime_fixtures.hpp"
#include "tools/csv.hpp"

namespace tegula::test {
namespace {

namespace fs = std::filesystem;

class Command : public WithEmptyCache {
 protected:
  std::string shape_file(std::string_view text) const {
    write_file_atomically(root / "shapes.csv", text);
    return root / "shapes.csv";
  }

  // The rows under the header, each by its columns' names.
  std::vector<std::map<std::string, std::string>> csv_rows() const {
    const std::string text = read_file(csv, size_t{1} << 20);
    std::string_view rest = text;
    const std::vector<std::string> headings = tools::take_record(rest, ',');
    std::vector<std::map<std::string, std::string>> rows;
    while (!rest.empty()) {
      const std::vector<std::string> fields = tools::take_record(rest, ',');
      EXPECT_EQ(fields.size(), headings.size());
      auto& row = rows.emplace_back();
      for (size_t i = 0; i < fields.size(); ++i) row[headings.at(i)] = fields[i];
    }
    return rows;
  }

  std::string csv_line(size_t index) const {
    std::istringstream lines(read_file(csv, size_t{1} << 20));
    std::string line;
    for (size_t i = 0; i <= index; ++i) std::getline(lines, line);
    return line;
  }

  const std::string csv = root / "out.csv";
  const std::string shape_columns =
      "family,name,batch,m,n,k,dtype,a,b,gate,epilogue,scales,groups,group_axis,fast_accumulation,"
      "batch_invariant,max_sms,b_dtype,weights,group_size,zero_points,out_dtype,config,";
  const std::string small = " --m 16 --n 64 --k 64";
  const std::string quickly = " --round-ms 0.01 --rounds 1";
  const std::string portable = "portable tile=16x64x64 stages=2";
  const ScopedVariable on_the_cpu{"TEGULA_DEVICE", "cpu"};
  const ScopedVariable logging{"TEGULA_LOG", "1"};
};

TEST_F(Command, HelpAndVersion) {
  EXPECT_TRUE(ends(tegula("--version"), 0, "tegula 0."));
  EXPECT_TRUE(ends(tegula("warm --help"), 0, "--arch"));
  EXPECT_TRUE(ends(tegula(""), 2, "", "Run, check and time one product"));
}

TEST_F(Command, WrongUsageExitsWith2AndNamesTheCause) {
  const std::string file = shape_file("m,n,k\n1,1,1\n");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"multiply", "multiply"},
      {"gemm --m 1 --n 1", "--k is required"},
      {"gemm --m 4k --n 1 --k 1", "--m is \"4k\"; write a whole number"},
      {"gemm --m 1 --n 0x10 --k 1", "--n is \"0x10\""},
      {"gemm --m 1 --n 1 --k -1", "--k is \"-1\""},
      {"gemm --m 2000000 --n 2000000 --k 1", "too large"},
      {"gemm --dtype fp4" + small, "--dtype is \"fp4\"; use f16"},
      {"gemm --epilogue bias+tanh" + small, "a part of --epilogue is \"tanh\""},
      {"warm --arch h100 --gate silu " + file, "excludes"},
      {"gemm --a up" + small, "use row or col"},
      {"gemm --device gpu" + small, "emulated:sm_90a"},
      {"gemm --config fast --device emulated:sm_80" + small, "explain --all"},
      {"explain --all" + small, "--arch h100"},
      {"explain --arch sm_10" + small, "h100 (sm_90a)"},
      {"explain --arch h100 --device cpu" + small, "excludes"},
      {"explain --arch a100 --config \"hopper tile=64x64x64 stages=2\"" + small, "needs sm_90a"},
      {"bench absent.csv", "absent.csv"},
      {"bench --family none " + file, "no shape matches --family none"},
      {"bench --round-ms nan " + file, "--round-ms"},
      {"bench --rounds 0 " + file, "--rounds"},
      {"bench " + file + " --csv " + file, "--csv is the shape file"},
      {"tune --candidates 0 " + file, "--candidates"},
      {"warm --arch h100", "name a shape file"},
      {"warm" + small, "--arch h100"},
      {"warm --arch h100 --n 1 --k 1 --m 5:", "the end of --m"},
      {"warm --arch h100 --n 1 --k 1 --m 5:4", "the lower first"},
      {"warm --arch h100 --n 1 --k 1 --m 1:1000000", "at most 131072"},
      {"cache purge", "purge"},
      {"cache --folder " + file, file}};
  for (const auto& [line, message] : cases) EXPECT_TRUE(ends(tegula(line), 2, "", message)) << line;
  EXPECT_EQ(read_file(file, 100), "m,n,k\n1,1,1\n");
  EXPECT_TRUE(ends(tegula("bench " + shape_file("m,n,k\n1,x,1")), 2, "", "line 2: n is \"x\""));
}

TEST_F(Command, FailedWorkExitsWith1) {
  const std::string file = shape_file("m,n,k\n1,1,1\n");
  EXPECT_TRUE(ends(tegula("gemm --device cuda:99" + small), 1, "", "is not here"));
  EXPECT_TRUE(ends(tegula("gemm --m 1000000 --n 1000000 --k 1"), 1, "", "need 10000.0 GB"));
  EXPECT_TRUE(ends(tegula("tune " + file), 1, "", "nothing to tune"));
  EXPECT_TRUE(ends(tegula("bench --csv /dev/full " + file), 1, "", "No space left"));
  EXPECT_TRUE(ends(tegula("info", "/dev/full"), 1, "", "standard output"));
  const ScopedVariable no_compiler("TEGULA_CXX", "/no/such/c++");
  EXPECT_TRUE(ends(tegula("gemm --device emulated:sm_80" + small), 1, "", "Install g++"));
}

TEST_F(Command, InfoListsDevicesAndSaysWhatCannotBeUsed) {
  EXPECT_TRUE(ends(tegula("info"), 0, "Cache:   " + folder.string() + "\nDefault: cpu\n"));
  create_private_folder(folder);
  write_file_atomically(folder / "tuned-nvidia-a100.json", "{");
  EXPECT_TRUE(ends(tegula("info"), 0, "tuned-nvidia-a100.json: it is damaged"));
  fs::permissions(folder, fs::perms::all);
  const ScopedVariable misspelt("TEGULA_DEVICE", "cdua:0");
  const Outcome info = tegula("info");
  EXPECT_TRUE(ends(info, 0, "Cache:   not usable"));
  EXPECT_TRUE(ends(info, 0, "Default: not usable"));
  EXPECT_TRUE(ends(info, 0, "\n  emulated:sm_90a "));
}

TEST_F(Command, InfoAndExplainNameATuningEntryThatIsNotUsed) {
  create_private_folder(folder);
  write_file_atomically(folder / "tuned-nvidia-a100.json", R"({
      "version": 1, "device": "NVIDIA A100", "tuned": {
      "1x64x64x64 bf16 a=row b=col -> bf16 d=row": "portable tile=64x64x64 stage=6",
      "1x96x64x64 bf16 a=row b=col -> bf16 d=row": "portable tile=64x64x64 stages=16"}})");
  const Outcome info = tegula("info");
  EXPECT_TRUE(ends(info, 0, "1 tuned shape in"));
  EXPECT_TRUE(ends(info, 0, "\"stage=6\" is not a word"));
  for (const std::string where : {"--arch a100", "--device emulated:sm_80"}) {
    EXPECT_TRUE(ends(tegula("explain --m 64 --n 64 --k 64 " + where), 0, "\"stage=6\" is not"));
    EXPECT_TRUE(
        ends(tegula("explain --m 96 --n 64 --k 64 " + where), 0, "is not used: the stages"));
  }
}

TEST_F(Command, GemmChecksAndTimes) {
  const Outcome gemm = tegula("gemm --m 010 --n 3 --k 65 --batch 2 --dtype fp16 --a col --b row");
  EXPECT_TRUE(ends(gemm, 0, "2x10x3x65 f16"));
  EXPECT_TRUE(ends(gemm, 0, "passed; all 60 elements"));
  EXPECT_TRUE(ends(gemm, 0, " us on cpu"));
  EXPECT_TRUE(ends(tegula("gemm --m 0 --n 3 --k 3"), 0, "all 0 elements"));
  EXPECT_TRUE(ends(tegula("gemm --m 3 --n 3 --k 0"), 0, "all 9 elements"));
}

TEST_F(Command, GemmTakesFusedProducts) {
  for (const char* flags :
       {"--epilogue bias+gelu_tanh --batch-invariant", "--gate silu --groups 3",
        "--dtype e4m3 --scales block --fast-accumulation --out-dtype e4m3", "--dtype tf32x3"}) {
    EXPECT_TRUE(ends(tegula("gemm " + (flags + small)), 0, "passed; all 1024 elements")) << flags;
  }
  EXPECT_TRUE(ends(tegula("gemm --groups 3 --group-axis k" + small), 0, "all 3072 elements"));
}

TEST_F(Command, BenchTimesBatchInvarianceBesideTheDefault) {
  const std::string file = shape_file("m,n,k,batch_invariant\n8,8,8,yes");
  EXPECT_TRUE(ends(tegula("bench " + file + quickly + " --csv " + csv), 0, "over 1 shape,"));
  EXPECT_EQ(csv_rows().at(0).at("peer"), "Tegula default");
  EXPECT_GT(std::stod(csv_rows().at(0).at("ratio")), 0);
}

TEST_F(Command, ExplainListsConfigurationsThatItTakesBack) {
  const Outcome all = tegula("explain --arch H100 --all" + small);
  ASSERT_TRUE(ends(all, 0, "\npredicted us  configuration\n"));
  const std::string last = all.out.substr(all.out.rfind("  ") + 2);
  const std::string line = "explain --arch h100 --config \"" + last + '"' + small;
  EXPECT_TRUE(ends(tegula(line), 0, "kernel:    " + last));
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(Command, BenchWritesACsvThatKeepsTextAndIsAShapeFile) {
  const std::string file = shape_file(
      "family;name;m;n;k;dtype;out_dtype\n"
      "=1+1;\"a \"\"b\"\", c\";8;9;10;f16;f32\n"
      "x;no such product;8;8;8;f64;e4m3\n"
      "y;other;8;8;8;f16;\n");
  const Outcome bench = tegula("bench " + file + quickly + " --family =1+1,x,z --csv " + csv);
  EXPECT_TRUE(ends(bench, 0, "skipped no such product", "no shape matches --family z"));
  EXPECT_EQ(csv_line(0), shape_columns +
                             "floor_us,tegula_us,peer,peer_us,ratio,serial_us,"
                             "serial_ratio,tegula_error,peer_error,correct");
  EXPECT_TRUE(csv_line(1).starts_with("'=1+1,\"a \"\"b\"\", c\",1,8,9,10,f16,row,col,"));
  const auto rows = csv_rows();
  ASSERT_EQ(rows.size(), 1);
  EXPECT_GT(std::stod(rows[0].at("tegula_us")), 0);
  EXPECT_EQ(rows[0].at("correct"), "yes");
  EXPECT_TRUE(ends(tegula("bench " + csv + quickly), 0, "a \"b\", c", "columns: floor_us, "));
}

TEST_F(Command, TuneStoresAWinnerThatLaterProcessesUse) {
  const ScopedVariable device("TEGULA_DEVICE", "emulated:sm_80");
  const std::string tune = "tune --candidates 1" + quickly + " --csv " + csv + " " +
                           shape_file("m,n,k,config\n16,64,64,\n16,64,64," + portable);
  const fs::path file = folder / "tuned-nvidia-a100.json";
  EXPECT_TRUE(ends(tegula(tune + " --dry-run"), 0, "Untuned is", "timing candidates: 2 of 2"));
  EXPECT_FALSE(fs::exists(file));
  EXPECT_EQ(csv_line(0), shape_columns + "predicted_us,measured_us,correct");
  const auto rows = csv_rows();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1].at("config"), portable);
  EXPECT_GT(std::stod(rows[1].at("predicted_us")), 0);
  EXPECT_GT(std::stod(rows[1].at("measured_us")), 0);

  const Outcome tuned = tegula(tune);
  ASSERT_TRUE(ends(tuned, 0, "Stored in " + file.string()));
  const size_t start = tuned.out.find("%  ") + 3;
  const std::string winner = tuned.out.substr(start, tuned.out.find('\n', start) - start);
  EXPECT_TRUE(has(read_file(file, 1000), '"' + winner + '"'));
  EXPECT_TRUE(ends(tegula("gemm" + small), 0, "passed", "emulated:sm_80: " + winner + '\n'));
  EXPECT_TRUE(ends(tegula("info"), 0, "1 tuned shape in"));
  EXPECT_TRUE(ends(tegula("latency" + small), 0, "loads from the disk cache in"));

  shape_file("m,n,k,config\n16,64,64,hopper tile=64x64x64 stages=2");
  EXPECT_TRUE(ends(tegula(tune), 1, "it cannot run this shape"));

  const std::string newer = R"({"version": 3, "results": "precious"})";
  write_file_atomically(file, newer);
  EXPECT_TRUE(ends(tegula(tune), 1, "", "it has version 3"));
  EXPECT_TRUE(ends(tegula("cache clear"), 0, "Removed"));
  EXPECT_EQ(read_file(file, 100), newer);
}

TEST_F(Command, AWarmedFolderIsShippedAndUsedWithNoCompiler) {
  const ScopedVariable device("TEGULA_DEVICE", "emulated:sm_90a");
  const std::string name = "tuned-nvidia-h100-80gb-hbm3.json";
  const fs::path staging = root / "staging";
  create_private_folder(folder);
  write_file_atomically(
      folder / name,
      fmt::format(R"({{"version": 1, "device": "NVIDIA H100 80GB HBM3", "tuned": {{"{}": "{}"}}}})",
                  "1x16x64x64 bf16 a=row b=col -> bf16 d=row", portable));
  const std::string warm = "warm --m 15:16 --n 64 --k 64 --folder " + staging.string();
  EXPECT_TRUE(ends(tegula(warm + " --list"), 0, "for 2 shapes", "has no tuning results"));
  EXPECT_FALSE(fs::exists(staging));

  fs::rename(folder, staging);
  EXPECT_TRUE(ends(tegula(warm), 0, "Added 2 to"));
  EXPECT_TRUE(ends(tegula(warm), 0, "Added 0 to"));
  fs::rename(staging, folder);
  const ScopedVariable no_compiler("TEGULA_CXX", "/no/such/c++");
  EXPECT_TRUE(ends(tegula("gemm" + small), 0, "passed", "read portable_gemm"));
  EXPECT_TRUE(ends(tegula("gemm --m 15 --n 64 --k 64"), 0, "passed", "_gemm_bf16"));
}

TEST_F(Command, AFusedProductIsWarmedByItsFlagsAndTunedFromAFile) {
  const ScopedVariable device("TEGULA_DEVICE", "emulated:sm_90a");
  const std::string flags = " --dtype e4m3 --scales row --gate silu --epilogue bias --groups 3";
  EXPECT_TRUE(ends(tegula("warm" + small + flags), 0, "Added 2 to"));
  const ScopedVariable no_compiler("TEGULA_CXX", "/no/such/c++");
  const std::string file =
      shape_file("m,n,k,dtype,scales,gate,epilogue,groups\n16,64,64,e4m3,row,silu,bias,3");
  EXPECT_TRUE(ends(tegula("tune --candidates 1 --csv " + csv + quickly + " " + file), 0, "Stored"));
  EXPECT_EQ(csv_rows().at(0).at("correct"), "yes");

  const std::string plan = tegula("explain" + small + flags).out;
  const size_t start = plan.find_first_not_of(' ', plan.find(' '));
  const std::string problem = plan.substr(start, plan.find('\n') - start);
  EXPECT_TRUE(
      has(read_file(folder / "tuned-nvidia-h100-80gb-hbm3.json", 1000), '"' + problem + '"'));
}

TEST_F(Command, WarmCompilesForACardThatIsNotHere) {
  try {
    if (backends::compiler_for("sm_90a").version().empty()) GTEST_SKIP() << "NVRTC is absent";
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const std::string warm = "warm --arch h200 " + shape_file("m,n,k\n16,64,64\n16,64,64\n");
  EXPECT_TRUE(ends(tegula(warm), 0, "1 kernel for 2 shapes on NVIDIA H200.\nAdded 1 to"));
  EXPECT_TRUE(ends(tegula("cache list"), 0, "sm_90a   NVRTC"));
  const ScopedVariable absent("TEGULA_NVRTC", "/no/such/libnvrtc.so");
  EXPECT_TRUE(ends(tegula(warm), 0, "Added 0 to"));
  EXPECT_TRUE(ends(tegula("warm --arch a100" + small), 1, "", "Install the CUDA toolkit"));
}

TEST_F(Command, ExplainsForAnAmdCardThatIsNotHere) {
  EXPECT_TRUE(ends(tegula("explain --arch gfx942:sramecc+:xnack-" + small), 0, "MI300X"));
  EXPECT_TRUE(ends(tegula("explain --arch gfx1102" + small), 0, "matrix instructions"));
  EXPECT_TRUE(ends(tegula("explain --arch gfx1030" + small), 2, "", "mi300x (gfx942)"));
}

class CommandWithHiprtc : public Command {
 protected:
  void SetUp() override {
    try {
      if (backends::compiler_for("gfx942").version().empty()) GTEST_SKIP() << "hipRTC is absent";
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  const std::string warm = "warm --arch gfx942" + small;
};

TEST_F(CommandWithHiprtc, CompilesAndWarmsForACardThatIsNotHere) {
  EXPECT_TRUE(ends(tegula("compile examples/fragments/gemm.cu --arch gfx942"), 0, "registers"));
  EXPECT_TRUE(ends(tegula(warm), 0, "on AMD Instinct MI300X.\nAdded 1 to"));
  EXPECT_TRUE(ends(tegula("cache list"), 0, "gfx942   hipRTC"));
  const ScopedVariable absent("TEGULA_HIPRTC", "/no/such/libhiprtc.so");
  EXPECT_TRUE(ends(tegula(warm), 0, "Added 0 to"));
  EXPECT_TRUE(ends(tegula("warm --arch gfx90a" + small), 1, "", "Install ROCm 6 or 7"));
}

// Python's wheels ship it so.
TEST_F(CommandWithHiprtc, FindsTheVersionOfALibraryWhoseNameHasNone) {
  const fs::path installed = fs::read_symlink("/proc/self/exe").parent_path() / "../amd-tools/lib";
  if (!exists(installed)) GTEST_SKIP() << "run scripts/install-amd-tools";
  const fs::path renamed = root / "libhiprtc.so";
  fs::copy_file(installed / renamed.filename(), renamed);
  for (const fs::path& file : fs::directory_iterator(installed)) {
    if (!exists(root / file.filename())) create_symlink(file, root / file.filename());
  }
  const ScopedVariable chosen("TEGULA_HIPRTC", renamed.c_str());
  EXPECT_TRUE(ends(tegula("warm --arch gfx950" + small), 1, "", "hipRTC 6.3.42134 cannot compile"));
}

TEST_F(Command, CacheListsSizesAndClears) {
  EXPECT_TRUE(ends(tegula("cache"), 0, "0 kernels, 0.0 MiB"));
  const runtime::DiskCache cache(folder);
  const CountingCompiler compiler;
  cache.store(compiler, {"", "broken"}, {"", "", "", {}, "1.0"});
  write_file_atomically(cache.entries().at(0).path, "half");
  cache.store(compiler, {"", "whole"}, {std::string(size_t{1} << 20, 'x'), "", "", {}, "1.0"});

  const Outcome list = tegula("cache list");
  EXPECT_TRUE(ends(list, 0, "1024 KiB  whole"));
  EXPECT_TRUE(ends(list, 0, "is damaged"));
  EXPECT_EQ(tegula("cache size").out, "2 kernels, 1.0 MiB, in " + folder.string() + ".\n");
  fs::permissions(folder, fs::perms::all);
  EXPECT_TRUE(ends(tegula("cache list"), 1, "", "chmod go-w"));
  EXPECT_TRUE(ends(tegula("cache clear --folder " + folder.string()), 0, "Removed 2 kernels"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Command, TunesWarmsAndBenchesOnAGpu) {
  if (Device::all().front().name() != "cuda:0") GTEST_SKIP() << "there is no GPU";
  const ScopedVariable device("TEGULA_DEVICE", "cuda:0");
  const std::string file = shape_file("m,n,k\n16,1024,1024\n500,333,1001\n");
  EXPECT_TRUE(ends(tegula("tune --candidates 4 " + file), 0, "Stored in"));
  EXPECT_TRUE(ends(tegula("cache clear"), 0, "Removed"));
  // The command's check has kernels of its own, which this compiles.
  EXPECT_TRUE(ends(tegula("gemm --m 0 --n 1 --k 1"), 0, "passed"));
  EXPECT_TRUE(ends(tegula("warm " + file), 0, "which had the other 0"));
  const ScopedVariable absent("TEGULA_NVRTC", "/no/such/libnvrtc.so");
  EXPECT_TRUE(ends(tegula("bench --serial --round-ms 1 " + file + " --csv " + csv), 0, "cuda:0"));
  EXPECT_EQ(csv_rows().at(1).at("correct"), "yes");
}

TEST_F(Command, EachPeerGivesTheRightResultOnAGpu) {
  if (Device::all().front().name() != "cuda:0") GTEST_SKIP() << "there is no GPU";
  const std::string file = shape_file(
      "m,n,k,dtype,b,gate,epilogue,groups\n"
      "256,512,384,bf16,col,silu,,\n"
      "256,333,384,f16,row,gelu,,\n"
      "256,512,384,bf16,col,,bias+gelu_tanh,\n"
      "256,512,384,bf16,col,,bias+silu,4\n"
      "256,512,384,tf32x3,col,,,\n");
  const Outcome bench = tegula("bench --device cuda:0 --round-ms 1 " + file + " --csv " + csv);
  ASSERT_TRUE(ends(bench, 0, "relative error"));
  if (has(bench.err, "without cuBLASLt")) GTEST_SKIP() << bench.err;
  std::string peers;
  for (const auto& row : csv_rows()) peers += row.at("peer") + ';';
  EXPECT_EQ(peers,
            "cuBLASLt + gate kernel;cuBLASLt + gate kernel;cuBLASLt;cuBLASLt dense, no epilogue;"
            "cuBLASLt f32;");
}

}  // namespace
}  // namespace tegula::test
