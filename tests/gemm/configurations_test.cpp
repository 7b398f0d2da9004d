// Forces the kernels and schedules that the planner keeps for sizes too large to test directly.
#include <cstring>
#include <set>

#include <fmt/core.h>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

class Configurations : public OnDevice {};

TEGULA_TEST_ON(Configurations, "emulated:sm_80", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

class HopperConfigurations : public OnDevice {
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && !device().backend().description().has_wgmma()) GTEST_SKIP() << "not Hopper";
  }
};

TEGULA_TEST_ON(HopperConfigurations, "emulated:sm_90a", "cuda:0");

// The candidates for a case: for each kernel one of every kind of schedule, or else all of them.
std::vector<GemmCase> with_each_candidate(Device device, const GemmCase& product, bool all) {
  const plan::Problem problem = ops::problem_of(GemmData(device, product).args());
  std::vector<GemmCase> cases;
  std::set<std::string> seen;
  for (const auto& [config, seconds] : plan::rank(problem, device.backend().description())) {
    const std::string kind =
        fmt::format("{} {} {} {}", ops::gemm_source(problem, config).text,
                    config.cluster.sharing_operands() > 1, config.cluster.k > 1, config.stream > 1);
    if (!seen.insert(kind).second && !all) continue;
    cases.push_back(product);
    cases.back().config = to_string(config);
  }
  return cases;
}

TEST_P(Configurations, EveryKernelAndScheduleThatThePlannerOffers) {
  const bool on_gpu = device().name().starts_with("cuda");
  expect_right(device(), with_each_candidate(device(), {.m = 261, .n = 264, .k = 260}, on_gpu));
  expect_right(device(), with_each_candidate(device(), {.m = 13, .n = 296, .k = 1100}, on_gpu));
}

TEST_P(Configurations, PortableKernelTakesAnyOperand) {
  const Placement odd = {.pitch_multiple = 1, .offset = 1};
  const Placement odd_columns = {.column_major = true, .pitch_multiple = 1, .offset = 3};
  const std::string tile = "portable tile=64x64x64 stages=3";
  std::vector<GemmCase> cases;
  for (const char* variant : {"", " stream=3", " repack", " repack stream=2"}) {
    cases.push_back({.m = 71,
                     .n = 133,
                     .k = 201,
                     .batch = 2,
                     .a = odd,
                     .b = odd,
                     .d = odd,
                     .beta = 1,
                     .config = tile + variant});
    cases.push_back({.m = 71,
                     .n = 133,
                     .k = 201,
                     .a = odd_columns,
                     .b = {.step = -2},
                     .config = tile + variant});
  }
  expect_right(device(), cases);
}

TEST_P(Configurations, PortableTilesWithASideOf96) {
  if (device().backend().description().is_amd()) GTEST_SKIP() << "they are for NVIDIA GPUs";
  const Placement columns = {.column_major = true};
  const Placement odd = {.pitch_multiple = 1, .offset = 1};
  std::vector<GemmCase> cases;
  for (const auto& [type, tile] : {std::pair{DataType::f32, "96x64x32"},
                                   {DataType::f32, "128x96x32"},
                                   {DataType::f64, "96x96x16"},
                                   {DataType::f64, "96x128x16"},
                                   {DataType::f64, "128x96x16"}}) {
    const std::string config = fmt::format("portable tile={} stages=3", tile);
    GemmCase x = {.m = 203, .n = 231, .k = 75, .input = type, .output = type, .config = config};
    cases.push_back(x);
    x.a = columns;
    x.b = {};
    for (const char* schedule : {" either_order", " either_order stream=2"}) {
      x.config = config + schedule;
      cases.push_back(x);
    }
    x.b = x.d = odd;
    x.config = config + " either_order";
    cases.push_back(x);
    x.axis = Groups::Axis::m;
    x.offsets = {5, 110, 110, 200};
    cases.push_back(x);
  }
  expect_right(device(), cases);
}

TEST_P(Configurations, PortableRingOverSeveralTiles) {
  std::vector<GemmCase> cases;
  for (int steps = 1; steps <= 17; ++steps) {
    cases.push_back({.m = 100,
                     .n = 190,
                     .k = 64 * steps - 5,
                     .max_sms = 2,
                     .config = "portable tile=64x64x64 stages=3"});
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, RingOverSeveralTiles) {
  std::vector<GemmCase> cases;
  for (const char* config :
       {"hopper tile=128x128x64 consumers=2 stages=4 cluster=2x1x1",
        "hopper tile=128x128x64 consumers=2 stages=2 cluster=1x2x1",
        "hopper tile=64x128x64 consumers=2 ping_pong stages=3 cluster=2x1x1"}) {
    for (int steps = 1; steps <= 17; ++steps) {
      cases.push_back({.m = 270, .n = 264, .k = 64 * steps - 5, .max_sms = 2, .config = config});
    }
  }
  expect_right(device(), cases);
}

// Each launch adds K to every element, so a tile that is missed or repeated shows.
TEST_P(HopperConfigurations, EveryGridOfTilesIsCoveredOnce) {
  const int most = device().name().starts_with("cuda") ? 40 : 3;
  constexpr int k = 256;
  plan::Config config = plan::parse_config("hopper tile=64x16x128 stages=2").value();
  const Buffer ones(device(), std::vector<bfloat16_t>(most * config.tile_m * k, 1.0F));
  std::vector<float> found(most * config.tile_m * most * config.tile_n);
  const Buffer d(device(), found);
  for (int grid = 0; grid < most * most; ++grid) {
    const int m = (grid / most + 1) * config.tile_m;
    const int n = (grid % most + 1) * config.tile_n;
    const Matrix output = row_major(d.data(), m, n);
    GemmArgs args = {.a = row_major(ones.data(), m, k),
                     .b = col_major(ones.data(), k, n),
                     .d = output,
                     .c = output,
                     .alpha = 0,
                     .options = {.device = device()}};
    gemm(args);
    args.alpha = args.beta = 1;
    const plan::Problem problem = ops::problem_of(args);
    float wanted = 0;
    for (const ClusterShape& cluster : {ClusterShape{1, 1, 1},
                                        {2, 1, 1},
                                        {1, 2, 1},
                                        {2, 2, 1},
                                        {1, 4, 1},
                                        {2, 4, 1},
                                        {1, 1, 2}}) {
      for (const int group : {1, 2, 3, 7, 8, 16, 41}) {
        if (group > most + 1) continue;
        config.cluster = cluster;
        config.band = group;
        config.column_bands = !config.column_bands;
        ops::PreparedGemm(device().backend(), problem, config).run(args);
        wanted += k;
      }
    }
    detail::copy(device(), found.data(), d.data(), m * n * sizeof(float));
    // All are equal if moving them by one changes nothing.
    ASSERT_TRUE(found[0] == wanted &&
                std::memcmp(found.data(), &found[1], (m * n - 1) * sizeof(float)) == 0)
        << m << " x " << n;
  }
}

TEST_P(HopperConfigurations, StreamsTheLastWave) {
  std::vector<GemmCase> cases;
  for (const char* config : {"hopper tile=128x128x64 consumers=2 stages=4 stream=9",
                             "hopper tile=128x128x64 consumers=2 stages=4 cluster=2x1x1 stream=2",
                             "hopper tile=64x128x64 consumers=2 ping_pong stages=3 stream=3"}) {
    for (const int sms : {8, 14, 50}) {
      cases.push_back({.m = 270, .n = 264, .k = 700, .batch = 1, .max_sms = sms, .config = config});
      cases.push_back({.m = 270,
                       .n = 264,
                       .k = 330,
                       .batch = 3,
                       .in_place = true,
                       .beta = 2,
                       .max_sms = sms,
                       .config = config});
    }
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, EveryMajorWithMulticastAndSwap) {
  std::vector<GemmCase> cases;
  for (const char* config : {"hopper tile=128x160x64 consumers=2 stages=3 cluster=2x2x1",
                             "hopper tile=16x64x128 swapped stages=3 cluster=1x2x2"}) {
    for (int majors = 0; majors < 4; ++majors) {
      cases.push_back({.m = 139,
                       .n = 328,
                       .k = 300,
                       .batch = 2,
                       .input = DataType::f16,
                       .output = DataType::f16,
                       .a = {.column_major = (majors & 1) != 0},
                       .b = {.column_major = (majors & 2) != 0},
                       .config = config});
    }
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, EveryWayToStore) {
  std::vector<GemmCase> cases;
  for (const char* config : {"hopper tile=128x88x64 consumers=2 stages=3",
                             "hopper tile=88x128x64 consumers=2 swapped stages=3"}) {
    for (const DataType output : {DataType::bf16, DataType::f32}) {
      for (const int offset : {0, 1}) {
        for (const char* split : {"", " cluster=1x1x2"}) {
          cases.push_back({.m = 203,
                           .n = 216 - 5 * offset,
                           .k = 130,
                           .batch = 2,
                           .output = output,
                           .d = {.padding = offset, .offset = offset},
                           .c = {.column_major = true},
                           .alpha = 0.5,
                           .beta = offset == 0 ? -1.0 : 0.0,
                           .config = std::string(config) + split});
        }
      }
    }
  }
  expect_right(device(), cases);
}

// D is also C, so a row that two tiles store is doubled twice.
TEST_P(HopperConfigurations, OneFlexibleKernelTakesEachOfItsHeights) {
  std::vector<GemmCase> cases;
  for (const int height : {72, 80, 88, 96}) {
    for (const char* schedule :
         {"", " cluster=2x1x1", " cluster=1x4x1", " cluster=1x1x3", " cluster=2x4x1 stream=2"}) {
      for (const bool column_major : {false, true}) {
        cases.push_back({.m = 251,
                         .n = 136,
                         .k = 200,
                         .batch = 2,
                         .a = {.column_major = column_major},
                         .in_place = true,
                         .beta = 2,
                         .config = fmt::format("hopper tile={}x64x64 swapped flexible stages=3{}",
                                               height, schedule)});
      }
    }
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, BlocksThatSplitKStoreEachElementOnce) {
  std::vector<GemmCase> cases;
  for (const char* kernel : {"hopper tile=128x24x64 consumers=2 stages=2",
                             "hopper tile=104x128x64 consumers=2 swapped flexible stages=3"}) {
    for (const int split : {2, 3, 5, 8}) {
      for (const int rows : {1, 23, 150}) {
        for (const int offset : {0, 1}) {
          cases.push_back({.m = rows,
                           .n = 40,
                           .k = 520,
                           .d = {.offset = offset},
                           .in_place = true,
                           .beta = 2,
                           .config = fmt::format("{} cluster=1x1x{}", kernel, split)});
        }
      }
    }
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, StoresNarrowChunksBesideFourLargeStages) {
  std::vector<GemmCase> cases;
  for (const char* config : {"hopper tile=192x192x64 consumers=3 stages=4",
                             "hopper tile=144x256x64 consumers=2 swapped stages=4"}) {
    cases.push_back({.m = 203, .n = 280, .k = 130, .beta = 1, .config = config});
    cases.push_back({.m = 203, .n = 281, .k = 130, .d = {.offset = 1}, .config = config});
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, StaleLinesOfAStageReachNoResult) {
  std::vector<GemmCase> cases;
  for (const char* schedule : {"", " cluster=1x1x3", " stream=3", " cluster=1x2x1"}) {
    for (const int lines : {1, 13}) {
      cases.push_back({.m = lines,
                       .n = 40 - lines,
                       .k = 600,
                       .batch = 2,
                       .config = std::string("hopper tile=16x64x128 swapped stages=3") + schedule});
    }
  }
  expect_right(device(), cases);
}

TEST_P(HopperConfigurations, RepacksAtEveryOffset) {
  std::vector<GemmCase> cases;
  for (int offset = 0; offset < 8; ++offset) {
    cases.push_back(
        {.m = 140,
         .n = 150,
         .k = 161 + offset,
         .batch = 2,
         .a = {.pitch_multiple = 1, .offset = offset},
         .b = {.column_major = true, .offset = 7 - offset, .broadcast = offset % 2 == 0},
         .max_sms = offset % 3,
         .config = "hopper tile=128x128x64 consumers=2 stages=4 repack"});
  }
  expect_right(device(), cases);
}

}  // namespace
}  // namespace tegula::test
