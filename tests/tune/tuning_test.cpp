// Tuning files and the tuner.
#include <unistd.h>

#include <cmath>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include <tegula/tune.hpp>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "ops/gemm/prepared.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "runtime/disk_cache.hpp"
#include "support/devices.hpp"
#include "support/mutate.hpp"
#include "support/runtime_fixtures.hpp"
#include "support/seeds.hpp"
#include "tools/shape_file.hpp"
#include "tune/kernel_set.hpp"
#include "tune/tuner.hpp"

namespace tegula::tuning {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using tools::Layout;
using tools::model_of;
using tools::parse_config;
using tools::Shape;

std::string text_of(const fs::path& file) { return read_file(file, size_t{1} << 20); }

GemmArgs on(Device device, GemmArgs args) {
  args.options.device = device;
  return args;
}

std::string kernel_of(const GemmArgs& args) {
  const std::string text = describe(args);
  const size_t start = text.find_first_not_of(' ', text.find(' ', text.find("kernel:")));
  return text.substr(start, text.find('\n', start) - start);
}

class Tuning : public test::WithEmptyCache {
 protected:
  void install(std::string_view text) const {
    create_private_folder(folder);
    write_file_atomically(file, text);
  }

  GemmArgs model(const Shape& shape) const { return on(device, model_of(shape)); }

  plan::Config untuned(const GemmArgs& args) const {
    return plan::rank(ops::problem_of(args), card).front().config;
  }

  const Device device{"emulated:sm_90a"};
  const plan::DeviceDescription& card = device.backend().description();
  const fs::path file = folder / "tuned-nvidia-h100-80gb-hbm3.json";
  const std::string version_1 = text_of("tests/data/tuning_v1.json");
  const GemmArgs small = model({.m = 16, .n = 64, .k = 64});
  const plan::Problem problem = ops::problem_of(small);
  // The planner would never choose this on Hopper.
  const plan::Config unusual = parse_config("", "portable tile=16x64x64 stages=2 group=3");
  const TuneOptions brief = {.candidates = 2, .round_ms = 0.01, .rounds = 1};
};

TEST_F(Tuning, AFileOfVersion1DecidesThePlan) {
  install(version_1);
  GemmArgs with_c = model({.m = 2048,
                           .n = 2048,
                           .k = 2048,
                           .input = DataType::f16,
                           .output = DataType::f32,
                           .a = Layout::col,
                           .b = Layout::row,
                           .max_sms = 100});
  with_c.c = with_c.d;
  with_c.beta = 1;
  GemmArgs broadcast = model({.batch = 8, .m = 512, .n = 512, .k = 1024});
  broadcast.a.batch_stride = 0;

  EXPECT_EQ(kernel_of(model({.m = 16, .n = 4096, .k = 4096})),
            "hopper tile=16x128x64 swapped stages=6 cluster=1x1x2 group=1 prefetch_b=3 "
            "keep_a=longest keep_b=briefly");
  EXPECT_EQ(kernel_of(with_c), "portable tile=64x128x64 stages=3 group=2");
  EXPECT_EQ(kernel_of(model({.m = 4096, .n = 4096, .k = 4096})),
            "hopper tile=128x128x64 consumers=2 stages=3 cluster=2x1x1 stream=2 group=4 "
            "column_bands");
  EXPECT_EQ(kernel_of(broadcast), "hopper tile=64x128x64 consumers=2 ping_pong stages=3");
  EXPECT_EQ(kernel_of(small), to_string(untuned(small)));
}

TEST(TuningFile, EveryEntryThatTheFirstReleaseMeasuredStaysInForce) {
  const plan::DeviceDescription card = plan::describe_architecture("h200");
  const plan::TunedTable table =
      plan::parse_tuned_table(text_of("tests/data/tuning_v1_measured.json"), card.model);
  EXPECT_EQ(plan::parse_tuned_table(plan::to_json(table, card.model), card.model), table);
  const char* const shapes =
      "m,n,k,dtype,a,b,gate,epilogue,scales\n16,4096,4096,bf16,row,col,,,\n"
      "300,3072,768,f16,row,row,,bias+gelu,\n64,2048,1024,bf16,row,col,silu,,\n"
      "512,1024,2048,e4m3,row,col,,,block\n1000,1000,1000,f32,col,row,,,";
  std::multiset<std::string> used;
  for (const Shape& shape : tools::parse_shapes(shapes, "").shapes) {
    const plan::Problem problem = ops::problem_of(model_of(shape));
    used.insert(to_string(ops::choose_config(table, problem, card)));
  }
  std::multiset<std::string> stored;
  for (const auto& [key, config] : table) stored.insert(config);
  EXPECT_EQ(used, stored);
}

// The old texts are those that the first release gave these epilogues.
TEST(TuningFile, EveryKindOfTermInAKeyOfVersion1Migrates) {
  using epilogue::acc, epilogue::Expression, epilogue::per_row;
  GemmArgs args = tools::model_of({.m = 8, .n = 8, .k = 8});
  const Expression bias = per_row(ConstMatrix{nullptr, DataType::e4m3, 8, 1, 1});
  args.epilogue = save(acc - 2 * -bias, args.d) / relu(epilogue::matrix(args.d) + 1);
  for (const auto& [is_invariant, old] : std::initializer_list<std::pair<bool, std::string>>{
           {false,
            "epilogue=(save((acc - (scalar(0) * (-per_row<DataType::e4m3>(0)))), 0) / "
            "relu((matrix<DataType::bf16>(1) + scalar(1))))"},
           {true,
            "batch_invariant=1 epilogue=(save(arch::unfused_add(acc, (-(scalar(0) * "
            "(-per_row<DataType::e4m3>(0))))), 0) / "
            "relu(arch::unfused_add(matrix<DataType::bf16>(1), scalar(1))))"}}) {
    args.options.batch_invariant = is_invariant;
    const std::string key =
        "1x8x8x8 bf16 a=row,pitch%16 b=col,pitch%16 -> bf16 d=row,pitch%16 " + old;
    EXPECT_EQ(plan::from_version_1({{key, "portable stages=2 prefetch_a=3 keep_d=briefly"}}),
              (plan::TunedTable{{to_string(ops::problem_of(args)), "portable stages=2"}}));
  }
}

TEST_F(Tuning, StoringKeepsEveryOtherEntry) {
  plan::TunedTable expected = plan::parse_tuned_table(version_1, card.model);
  expected["a problem of a later release"] = "with its configuration";
  install(plan::to_json(expected, card.model));
  std::vector<std::jthread> writers;
  for (int m = 1; m <= 8; ++m) {
    const GemmArgs own = model({.m = m, .n = 64, .k = 64});
    expected[to_string(ops::problem_of(own))] = to_string(unusual);
    writers.emplace_back([this, own] {
      ops::store_tuned(ops::problem_of(own), card, unusual);
      EXPECT_EQ(kernel_of(own), to_string(unusual));
    });
  }
  writers.clear();
  EXPECT_EQ(ops::read_tuned(folder, card), expected);
}

TEST_F(Tuning, StoringKeepsWhatAUserAdded) {
  install(R"({"note": "on driver 580", "tried": [1, 2],)" + version_1.substr(1));
  ops::store_tuned(problem, card, unusual);
  EXPECT_THAT(text_of(file), testing::HasSubstr(R"("note": "on driver 580")"));
  EXPECT_THAT(text_of(file), testing::HasSubstr(R"("tried": [)"));
  EXPECT_THAT(text_of(file), testing::HasSubstr(R"("version": 2)"));
  EXPECT_EQ(kernel_of(small), to_string(unusual));
}

TEST_F(Tuning, AnUnusableFileIsIgnoredAndNeverReplaced) {
  const auto edited = [&](std::string_view old, std::string_view replacement) {
    return std::string(version_1).replace(version_1.find(old), old.size(), replacement);
  };
  const GemmArgs listed = model({.m = 16, .n = 4096, .k = 4096});
  const std::vector<std::pair<std::string, std::string>> files = {
      {edited("\"version\": 1", "\"version\": 3"), "it has version 3"},
      {edited("H100", "H200"), "it is for \"NVIDIA H200"},
      {version_1.substr(0, version_1.size() / 2), "damaged"},
      {std::string(100'000, '['), "damaged"},
      {edited("{", "{\"note\":" + std::string(100'000, '[') + std::string(100'000, ']') + ","),
       "nests"},
      {"{}", "damaged"},
      {"", "damaged"}};
  for (const auto& [text, reason] : files) {
    install(text);
    EXPECT_EQ(kernel_of(listed), to_string(untuned(listed)));
    EXPECT_TRUE(fails_with(ErrorCode::io, reason, [&] { tune(small, brief); }));
    EXPECT_TRUE(fails_with(ErrorCode::io, file.string(), [&] { warm({&small, 1}); }));
    EXPECT_THROW(ops::store_tuned(problem, card, unusual), Error);
    EXPECT_EQ(text_of(file), text);
  }
}

TEST_F(Tuning, AFileThatOthersCanWriteOrThatIsOutOfReachIsNotUsed) {
  install(plan::to_json({{to_string(problem), to_string(unusual)}}, card.model));
  fs::permissions(file, fs::perms::group_write, fs::perm_options::add);
  EXPECT_EQ(kernel_of(small), to_string(untuned(small)));
  EXPECT_TRUE(fails_with(ErrorCode::io, "chmod", [&] { tune(small, brief); }));

  fs::remove(file);
  fs::create_symlink(root / "on a disk that is not mounted", file);
  EXPECT_THROW(ops::store_tuned(problem, card, unusual), Error);
  EXPECT_TRUE(fs::is_symlink(file));
}

TEST_F(Tuning, ALinkedFileIsWrittenWhereItLies) {
  install(plan::to_json({}, card.model));
  const fs::path shared = file.parent_path() / "shared.json";
  fs::rename(file, shared);
  fs::create_symlink(shared, file);
  ops::store_tuned(problem, card, unusual);
  EXPECT_TRUE(fs::is_symlink(file));
  EXPECT_EQ(text_of(shared), plan::to_json({{to_string(problem), to_string(unusual)}}, card.model));
}

TEST_F(Tuning, AnEntryThatCannotRunIsPassedOver) {
  for (const char* config : {"", "fast", "hopper", "hopper tile=128x256x64 stages=99"}) {
    EXPECT_EQ(ops::choose_config({{to_string(problem), config}}, problem, card), untuned(small));
  }
}

TEST_F(Tuning, FilesSurviveFuzzing) {
  const plan::Problem listed = ops::problem_of(model({.m = 4096, .n = 4096, .k = 4096}));
  std::mt19937 random(test::chosen_seed());
  int used = 0;
  for (int round = test::chosen_count(20'000); round > 0; --round) {
    const std::string text = test::mutated(version_1, "{}[]\":,\\ =x0123456789", random);
    try {
      const auto config = find_tuned(plan::parse_tuned_table(text, card.model), listed, card);
      if (!config) continue;
      ++used;
      ASSERT_EQ(plan::parse_config(to_string(*config)), config) << text;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::io) << error.what();
    }
  }
  EXPECT_GT(used, 1000);
}

TEST_F(Tuning, TheWinnerIsStoredAndUsedAtOnce) {
  TuneOptions dry_run = brief;
  dry_run.store = false;
  tune(small, dry_run);
  EXPECT_FALSE(fs::exists(file));

  const TuneResult result = tune(small, brief);
  EXPECT_GT(result.seconds, 0);
  EXPECT_LE(result.seconds, result.untuned_seconds);
  EXPECT_EQ(ops::read_tuned(folder, card), (plan::TunedTable{{to_string(problem), result.config}}));
}

TEST_F(Tuning, AResultServesTheVeryEpilogueThatWasTuned) {
  GemmArgs gated = small;
  gated.gate = gated.b;
  gated.epilogue = relu(epilogue::gate_acc) * epilogue::acc * 0.5;
  const plan::Problem fused = ops::problem_of(gated);
  const TuneResult result = tune(gated, {.candidates = 1, .round_ms = 0.01, .rounds = 0});
  EXPECT_EQ(ops::read_tuned(folder, card), (plan::TunedTable{{to_string(fused), result.config}}));

  const plan::Config last = plan::rank(fused, card).back().config;
  ops::store_tuned(fused, card, last);
  EXPECT_EQ(kernel_of(gated), to_string(last));
  gated.epilogue = {};
  EXPECT_EQ(kernel_of(gated), to_string(untuned(gated)));
}

TEST_F(Tuning, GemmRunsATunedKernelInPlaceOfTheOneThatItPlanned) {
  Workbench workbench(device);
  workbench.load(small);
  EXPECT_EQ(workbench.check(gemm).wrong, "");
  // No other test of this process uses this kernel, so it goes through the folder.
  ops::store_tuned(problem, card, parse_config("", "portable tile=32x64x64 stages=2"));
  EXPECT_EQ(workbench.check(gemm).wrong, "");
  EXPECT_TRUE(runtime::DiskCache(folder).entries().at(0).entry.ends_with("32x64x64"));
}

TEST_F(Tuning, TheFastestRightTrialWinsUnlessTheStoredOneIsFaster) {
  Workbench workbench(device);
  workbench.load(small);
  constexpr double hour = 3600;
  const std::vector<plan::Candidate> ranked = plan::rank(problem, card);
  const std::vector<Trial> trials = {{ranked[0].config, 3 * hour},
                                     {ranked[1].config, 0, "wrong"},
                                     {ranked[2].config, 2 * hour},
                                     {ranked[3].config, hour}};
  const TuneOptions no_race = {.round_ms = 0.01, .rounds = 0};
  EXPECT_EQ(pick_winner(workbench, trials, trials[0], no_race).config, ranked[3].config);
  ops::store_tuned(problem, card, unusual);
  const Winner winner = pick_winner(workbench, trials, trials[0], no_race);
  EXPECT_EQ(winner.config, unusual);
  EXPECT_EQ(winner.untuned_seconds, 3 * hour);
}

TEST_F(Tuning, RefusesWhatCannotBeMeasured) {
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "cpu", [&] { tune(on(Device("cpu"), small)); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "empty", [&] { tune(model({.n = 1})); }));
  for (const TuneOptions& options :
       {TuneOptions{.candidates = 0}, {.round_ms = NAN}, {.rounds = -1}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "Pass", [&] { tune(small, options); }));
  }
}

TEST_F(Tuning, WarmFollowsTheResultsOfTheFolderThatItFills) {
  install(plan::to_json({{to_string(problem), to_string(unusual)}}, card.model));
  const test::ScopedVariable elsewhere("TEGULA_CACHE_DIR", root.c_str());
  const std::array products = {small, small, model({}), on(Device("cpu"), small)};
  EXPECT_EQ(warm(products, {.folder = folder}), 1);
  EXPECT_TRUE(runtime::DiskCache(folder).entries().at(0).entry.starts_with("portable"));
}

// The folder is given stand-ins for the kernels that gemm() asks for, which spares compiling them.
// If warm() then finds nothing missing and needs as many, it compiles just those.
class Warming : public Tuning {
 protected:
  size_t warm_what_gemm_needs(const std::vector<GemmArgs>& products) const {
    std::vector<plan::Config> configs(products.size());
    parallel_for(std::ssize(products), [&](int64_t i) {
      configs[i] = ops::choose_config(ops::problem_of(products[i]), card);
    });
    KernelSet kernels;
    for (size_t i = 0; i < products.size(); ++i) {
      kernels.add(ops::problem_of(products[i]), configs[i]);
    }
    const runtime::Compiler& compiler = device.backend().compiler();
    const runtime::DiskCache cache(folder);
    for (const KernelSet::Member& member : kernels.members()) {
      cache.store(compiler, member.source, {"", "", "", {}, compiler.version()});
    }
    const size_t needed = warm(products);
    EXPECT_EQ(needed, kernels.members().size());
    EXPECT_EQ(needed, cache.entries().size());
    return needed;
  }
};

TEST_F(Warming, CoversEveryBatchSizeWithFewKernels) {
  std::vector<GemmArgs> products;
  for (int m = 1; m <= 16384; ++m) products.push_back(model({.m = m, .n = 4096, .k = 4096}));
  EXPECT_LE(warm_what_gemm_needs(products), 24);
}

TEST_F(Warming, CoversFusedProducts) {
  std::vector<GemmArgs> products;
  for (const Shape& shape : tools::read_shapes("bench/fused.csv").shapes)
    products.push_back(model(shape));
  EXPECT_GT(warm_what_gemm_needs(products), 10);
}

class WarmingForACard : public test::WithCompiler {};

TEST_P(WarmingForACard, CompilesAFusedProductAndItsHelpers) {
  const fs::path folder = testing::TempDir() + "tegula-" + std::to_string(getpid());
  const GemmArgs experts =
      model_of({.m = 64, .n = 64, .k = 64, .gate = tools::Stage::silu, .groups = 4});
  EXPECT_EQ(warm({&experts, 1}, {.arch = GetParam(), .folder = folder}), 2);
  EXPECT_EQ(runtime::DiskCache(folder).entries().size(), 2);
  fs::remove_all(folder);
}

TEGULA_TEST_ON(WarmingForACard, "sm_90a");

}  // namespace
}  // namespace tegula::tuning
