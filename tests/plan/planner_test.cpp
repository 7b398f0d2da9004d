#include "plan/planner.hpp"

#include <array>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "ops/gemm/launches.hpp"
#include "plan/cost/estimate.hpp"
#include "plan/hopper/family.hpp"
#include "plan/menu.hpp"

namespace tegula::plan {
namespace {

constexpr kernels::OperandFormat tf32_format = {DataType::f32, kernels::Multiplied::tf32};

TEST(TileOrder, VisitsEachTileOnce) {
  for (int rows = 1; rows <= 40; ++rows) {
    for (int columns = 1; columns <= 40; ++columns) {
      for (const int group : {1, 2, 3, 7, 8, 16, 41}) {
        const TileOrder order = {2, rows, columns, group, (rows + group) % 2 == 0};
        const detail::TileWalk<detail::Divisor> walk(order);
        std::vector<int> visits(order.count());
        for (int i = 0; i < order.count(); ++i) {
          const TileIndex tile = order[i];
          ASSERT_TRUE(walk[i].batch == tile.batch && walk[i].row == tile.row &&
                      walk[i].column == tile.column);
          ASSERT_TRUE(tile.row < rows && tile.column < columns);
          ASSERT_EQ(++visits.at((tile.batch * rows + tile.row) * columns + tile.column), 1);
        }
      }
    }
  }
}

TEST(Divisor, AgreesWithDivisionAroundEveryKindOfMultiple) {
  constexpr uint32_t largest = INT32_MAX;
  std::mt19937 random(5);
  for (int round = 0; round < 100'000; ++round) {
    const uint32_t near_power = (1U << random() % 31) + random() % 3 - 1;
    const uint32_t by =
        std::max<uint32_t>(1, round % 2 == 0 ? near_power : random() % largest >> random() % 31);
    const uint32_t multiple = largest / by * by;
    for (const uint32_t number : {0U, by - 1, by, multiple - 1, multiple, largest}) {
      ASSERT_EQ(detail::Divisor(by).divide(number), number / by) << number << " / " << by;
    }
  }
}

TEST(Planner, AlwaysFindsAConfigurationWithinTheLimits) {
  std::mt19937 random(7);
  const auto size = [&] { return 1 + static_cast<int>(random() % (2U << random() % 16)); };
  const auto operand = [&] {
    const auto order = static_cast<Order>(random() % 3);
    return Operand{.order = order, .aligned = order != Order::strided && random() % 4 != 0};
  };
  for (const char* card : {"a100", "a40", "l40s", "h100", "h200", "b200", "rtx5090"}) {
    const DeviceDescription device = describe_architecture(card);
    for (int round = 0; round < 150; ++round) {
      const Problem problem = {.batch = round % 4 == 0 ? size() % 100 + 1 : 1,
                               .m = size(),
                               .n = size(),
                               .k = size() - 1,
                               .a = operand(),
                               .b = operand(),
                               .max_sms = round % 3 == 0 ? size() % 140 : 0};
      const Candidate best = rank(problem, device).front();
      SCOPED_TRACE(to_string(problem) + ": " + to_string(best.config));
      ASSERT_GT(best.seconds, 0);
      for (const Config& config : candidates(problem, device))
        ASSERT_EQ(parse_config(to_string(config)), config) << to_string(config);
      ASSERT_LE(resources_of(best.config, problem, device).shared_bytes,
                device.shared_bytes_per_block);
      const Schedule schedule =
          schedule_of(best.config, problem, worker_limit(best.config, problem, device));
      ASSERT_LE(workspace_of(best.config, problem, schedule).partial_bytes, 64 << 20);
      if (is_limited(problem, device)) {
        ASSERT_LE(schedule.workers * best.config.cluster.size(), problem.max_sms);
      }
    }
  }
}

// The counts are those of cuOccupancyMaxActiveClusters, on an H100 and an H200 alike.
TEST(Planner, CountsTheClustersThatRunAtOnce) {
  const auto at_once = [](int size, int blocks_per_sm) {
    const Config config = {.blocks_per_sm = blocks_per_sm, .cluster = {1, 1, size}};
    return worker_limit(config, {}, describe_architecture("h200"));
  };
  for (const auto& [size, alone, paired] :
       {std::array{2, 66, 132}, {3, 39, 79}, {4, 30, 62}, {6, 17, 39}, {8, 15, 30}}) {
    EXPECT_EQ(at_once(size, 1), alone) << size;
    EXPECT_EQ(at_once(size, 2), paired) << size;
  }
}

TEST(Planner, NeedsFewKernelsForEveryBatchSize) {
  for (const char* card : {"h100", "h200"}) {
    const DeviceDescription device = describe_architecture(card);
    std::set<std::string> kernels;
    for (int m = 1; m <= 16384; m += m < 2048 ? 1 : 7) {
      const Problem problem = {.m = m, .n = 4096, .k = 4096};
      for (const auto& source :
           ops::kernel_sources(problem, rank(problem, device).front().config)) {
        kernels.insert(source.text);
      }
    }
    EXPECT_LE(kernels.size(), 24);
  }
}

TEST(Planner, ReadsABiasAlongTheAccumulatorsRows) {
  const DeviceDescription device = describe_architecture("h100");
  using enum kernels::Term;
  const auto is_swapped = [&](kernels::Term bias) {
    const Problem problem = {
        .m = 8192, .n = 8192, .k = 1024, .epilogue = {{acc}, {bias}, {add}, {silu}}};
    return hopper::options_of(rank(problem, device).front().config).swapped;
  };
  EXPECT_TRUE(is_swapped(per_column));
  EXPECT_FALSE(is_swapped(per_row));
}

TEST(Planner, ReadsOneTransposedOperandOfTf32InPlace) {
  const auto repacked = [](Order a, Order b) {
    const DeviceDescription device = describe_architecture("h100");
    const Problem problem = {
        .m = 3000,
        .n = 3072,
        .k = 2048,
        .a_format = tf32_format,
        .b_format = tf32_format,
        .output = DataType::f32,
        .a = {.order = a},
        .b = {.order = b},
    };
    const Config config = rank(problem, device).front().config;
    const Workspace workspace = workspace_of(
        config, problem, schedule_of(config, problem, worker_limit(config, problem, device)));
    return (workspace.a.bytes > 0 ? 1 : 0) + (workspace.b.bytes > 0 ? 1 : 0);
  };
  EXPECT_EQ(repacked(Order::k_major, Order::mn_major), 0);
  EXPECT_EQ(repacked(Order::mn_major, Order::k_major), 0);
  EXPECT_EQ(repacked(Order::mn_major, Order::mn_major), 1);
}

TEST(Planner, TurnsTf32InTheStageWhereARepackWouldDoubleTheTraffic) {
  const Problem problem = {.batch = 200,
                           .m = 256,
                           .n = 256,
                           .k = 512,
                           .a_format = tf32_format,
                           .b_format = tf32_format,
                           .output = DataType::f32,
                           .a = {.order = Order::mn_major},
                           .b = {.order = Order::mn_major}};
  const Config config = rank(problem, describe_architecture("h100")).front().config;
  EXPECT_TRUE(hopper::options_of(config).transposing);
  EXPECT_FALSE(config.repack);
}

TEST(Planner, KeepsCacheLinesThatTwoStepsShareBesideMuchOutput) {
  const auto keep = [](int k, int pitch_alignment) {
    const Problem problem = {
        .m = 200'000, .n = 64, .k = k, .a = {.pitch_alignment = pitch_alignment}};
    return hopper::options_of(rank(problem, describe_architecture("h100")).front().config).keep_a;
  };
  EXPECT_EQ(keep(512, 128), Keep::briefly);
  EXPECT_EQ(keep(520, 16), Keep::normal);
  EXPECT_EQ(keep(4104, 16), Keep::briefly);
}

TEST(Planner, SparesALargeSquareTheCompileTimeOfAFlexibleKernel) {
  for (const int size : {2048, 4096, 8192, 16384}) {
    const Problem problem = {.m = size, .n = size, .k = size};
    EXPECT_FALSE(
        hopper::options_of(rank(problem, describe_architecture("h200")).front().config).flexible)
        << size;
  }
}

TEST(Planner, GivesBlockScalesATileWhoseColumnsShareThem) {
  Problem problem = {
      .n = 5000,
      .k = 4096,
      .a_format = {.stored = DataType::e4m3,
                   .scales = kernels::ScaleSpan::line,
                   .scale_depth = 128},
      .b_format = {
          .stored = DataType::e4m3, .scales = kernels::ScaleSpan::block, .scale_depth = 128}};
  for (problem.m = 500; problem.m < 9000; problem.m += 333) {
    const Config config = rank(problem, describe_architecture("h100")).front().config;
    EXPECT_GT(hopper::shape_of(config, problem).columns_sharing_a_scale(), 1) << to_string(config);
  }
}

TEST(CostModel, GivesEachCardItsOwnRateOfF64) {
  const Problem problem = {.m = 4096,
                           .n = 4096,
                           .k = 4096,
                           .a_format = {DataType::f64},
                           .b_format = {DataType::f64},
                           .output = DataType::f64};
  const auto seconds = [&](const char* card) {
    return rank(problem, describe_architecture(card)).front().seconds;
  };
  EXPECT_GT(seconds("rtx5090"), 20 * seconds("h100"));
  EXPECT_GT(seconds("a100"), 2 * seconds("h100"));
}

TEST(PlannedFloats, UseTheTensorCoresForALargeProductInTf32x3) {
  const kernels::OperandFormat pairs = {DataType::f32, kernels::Multiplied::tf32_pair};
  for (const auto& [m, n, k] : {std::array{4096, 4096, 4096}, {8192, 768, 3072}}) {
    Problem problem = {.m = m, .n = n, .k = k};
    problem.a_format = problem.b_format = pairs;
    problem.output = DataType::f32;
    const Config best = rank(problem, describe_architecture("h100")).front().config;
    EXPECT_TRUE(splits_floats(best, problem)) << to_string(best);
  }
}

TEST(PlannedFloats, ReadAnUnalignedOperandInPlace) {
  Problem problem = {.m = 350, .n = 4096, .k = 8192, .output = DataType::f32};
  problem.a_format = problem.b_format = {DataType::f32};
  problem.a = {.order = Order::mn_major, .aligned = false, .pitch_alignment = 8};
  EXPECT_FALSE(rank(problem, describe_architecture("h100")).front().config.repack);
}

// The third tile starts at column 192, so its second panel lies wholly outside 256 columns.
TEST(CostModel, CountsThePanelsThatOverhangAnOperand) {
  const auto load_time = [](int n) {
    const Problem problem = {.m = 64, .n = n, .k = 8192, .b = {.order = Order::mn_major}};
    const Config config = {.tile_m = 64, .tile_n = 96, .stages = 8};
    return estimate(config, problem, describe_architecture("h100")).load;
  };
  EXPECT_GT(load_time(256), load_time(288));
}

TEST(Config, StoredTextKeepsItsMeaning) {
  const Config config = {
      .options = hopper::Options{.swapped = true, .prefetch_b = 5, .keep_b = Keep::briefly},
      .tile_m = 16,
      .tile_n = 64,
      .tile_k = 128,
      .stages = 5,
      .cluster = {.k = 2},
      .band = 1};
  const std::string text =
      "hopper tile=16x64x128 swapped stages=5 cluster=1x1x2 group=1 prefetch_b=5 keep_b=briefly";
  EXPECT_EQ(to_string(config), text);
  EXPECT_EQ(parse_config(text), config);
  EXPECT_EQ(to_string(Problem{
                .m = 16, .n = 4096, .k = 512, .b = {.order = Order::mn_major, .aligned = false}}),
            "1x16x4096x512 bf16 a=row b=row,unaligned -> bf16 d=row");
}

TEST(Config, MalformedTextIsRefusedByItsCause) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "not a kernel family"},
           {"turing", "not a kernel family"},
           {"hopper tile=128x128", "tile cannot have"},
           {"hopper stages=-1", "stages cannot have"},
           {"hopper stages=99999999999", "stages cannot have"},
           {"hopper stages", "stages cannot have"},
           {"hopper swapped=1", "swapped cannot have"},
           {"hopper keep_a=never", "keep_a cannot have"},
           {"hopper colour=red", "not a word"},
           {"hopper stages=4", "lacks tile="},
           {"hopper tile=64x64x64", "lacks stages="},
           {"hopper tile=64x64x64 stages=4 stages=3", "stages twice"}}) {
    std::string flaw;
    EXPECT_EQ(parse_config(text, &flaw), std::nullopt) << text;
    EXPECT_NE(flaw.find(cause), std::string::npos) << text << ": " << flaw;
  }
}

TEST(Config, ImpossibleOnesNameTheirRule) {
  const DeviceDescription device = describe_architecture("h100");
  const Problem problem = {.m = 512, .n = 512, .k = 128};
  for (const auto& [text, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"hopper tile=0x64x64 stages=4", "at least 1"},
           {"hopper tile=128x256x64 consumers=2 stages=5", "shared memory"},
           {"hopper tile=256x256x64 consumers=2 stages=2", "registers"},
           {"hopper tile=96x128x64 stages=2", "multiple of 64"},
           {"hopper tile=64x64x64 stages=4 cluster=1x1x4", "too short"},
           {"hopper tile=64x64x64 stages=4 cluster=4096x4096x4096", "at most 8"},
           {"hopper tile=64x64x64 stages=4 repack", "nothing to repack"},
           {"hopper tile=128x128x64 consumers=2 flexible stages=4", "flexible tile is swapped"},
           {"hopper tile=100x64x64 swapped flexible stages=4", "multiple of 8 high"},
           {"portable tile=48x64x64 stages=3", "powers of two"}}) {
    const std::string rule = why_not(parse_config(text).value(), problem, device);
    EXPECT_NE(rule.find(words), std::string::npos) << text << ": " << rule;
  }
}

}  // namespace
}  // namespace tegula::plan
