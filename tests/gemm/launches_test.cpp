// What a product asks of its device, seen through one that runs nothing.
#include <algorithm>
#include <bit>
#include <random>

#include "ops/gemm/checks.hpp"
#include "ops/gemm/prepared.hpp"
#include "support/gemm_data.hpp"
#include "support/idle_backend.hpp"
#include "support/seeds.hpp"

namespace tegula::test {
namespace {

std::array<IdleBackend, 3>& each_kind_of_card() {
  static std::array backends = {IdleBackend("h100"), IdleBackend("a100"), IdleBackend("mi300x")};
  return backends;
}

// Products at and past every limit, at addresses where there is no memory.
class ExtremeProducts {
 public:
  GemmArgs next() {
    using enum DataType;
    address_ = 0;
    const DataType input = one_of({bf16, bf16, f16, e4m3, i8, f32, f64});
    const DataType output = size_of(input) == 1 ? f32 : input;
    const int64_t m = extent();
    const int64_t n = extent();
    const int64_t k = extent();
    const int64_t batch = one_in(3) ? extent() : 1;
    GemmArgs args = {.a = view(input, batch, m, k),
                     .b = view(input, batch, k, n),
                     .d = view(output, batch, m, n),
                     .c = view(output, batch, m, n),
                     .beta = one_of({0.0, 1.0}),
                     .workspace = {next_address(), size_t{1} << 56}};
    args.options.max_sms = one_of({0, 0, 0, 1, 7, INT32_MAX});
    args.options.precision = one_of({Precision::full, Precision::tf32, Precision::tf32x3});
    args.options.batch_invariant = one_in(5);
    if (one_in(4)) args.gate = view(input, batch, k, n);
    if (size_of(input) == 1 && one_in(2)) {
      args.scale_a = view(f32, 1, m, ops::scale_blocks(std::clamp<int64_t>(k, 0, INT32_MAX)));
    }
    if (one_in(3)) {
      const Groups::Axis axis = one_of({Groups::Axis::m, Groups::Axis::k});
      args.groups = {reinterpret_cast<const int32_t*>(next_address()), batch, axis};
      args.a.batch = args.c.batch = 1;
      if (axis == Groups::Axis::m) args.d.batch = 1;
      if (axis == Groups::Axis::k) args.b.batch = args.gate.batch = 1;
    }
    return args;
  }

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  bool one_in(unsigned count) { return random_() % count == 0; }

  int64_t extent() {
    if (one_in(30)) return one_of<int64_t>({-1, 0, ops::max_extent + 1, INT64_MIN, INT64_MAX});
    if (one_in(6)) return ops::max_extent - one_of({0, 1});
    return (int64_t{1} << one_of({1, 3, 6, 6, 12, 16, 20, 24, 30})) + one_of({-1, 0, 0, 1});
  }

  std::byte* next_address() { return std::bit_cast<std::byte*>(address_ += uint64_t{1} << 58); }

  Matrix view(DataType type, int64_t batch, int64_t rows, int64_t columns) {
    const auto size = static_cast<int64_t>(static_cast<uint64_t>(rows) * columns);
    Matrix x = {next_address(), type, rows, columns, columns, 1, batch, size};
    if (one_in(3)) std::tie(x.row_stride, x.column_stride) = std::pair(1, rows);
    for (int64_t* stride : {&x.row_stride, &x.column_stride, &x.batch_stride}) {
      if (one_in(25)) *stride = one_of<int64_t>({0, -1, int64_t{1} << 40, INT64_MIN, INT64_MAX});
    }
    return x;
  }

  std::mt19937 random_{static_cast<unsigned>(chosen_seed())};
  uint64_t address_ = 0;
};

class Launches : public testing::Test {
 protected:
  // The kernels read nothing, so the memory is never committed.
  static void run(IdleBackend& backend, const GemmCase& x) {
    const Buffer<std::byte> memory(Device("cpu"), GemmMatrices(x, nullptr).bytes);
    GemmArgs args = args_of(x, memory.data());
    args.options.device = Device(backend);
    gemm(args);
  }

  const ScopedVariable no_disk{"TEGULA_CACHE_DIR", "/dev/null"};
};

TEST_F(Launches, KeepTheSmLimit) {
  // Between them they need every helper kernel.
  const std::vector<GemmCase> cases = {
      {.m = 4096, .n = 4096, .k = 4096},
      {.m = 16, .n = 8192, .k = 8192},
      {.m = 40, .n = 72, .k = 400001, .a = {.pitch_multiple = 1}},
      {.m = 2049, .n = 2051, .k = 2053, .a = {.pitch_multiple = 1}, .b = {.pitch_multiple = 1}},
      {.m = 64, .n = 64, .k = 64, .batch = 1000},
      {.m = 4096, .n = 2048, .k = 512, .axis = Groups::Axis::m, .offsets = {7, 4096}}};
  for (IdleBackend& backend : each_kind_of_card()) {
    for (const uint32_t limit : {1, 7, 78, 131}) {
      if (limit >= static_cast<uint32_t>(backend.description().sm_count)) continue;
      for (GemmCase x : cases) {
        uint32_t most = 0;
        backend.on_launch = [&](const runtime::Launch& launch) {
          most = std::max(most, launch.grid.x * launch.grid.y * launch.grid.z);
        };
        x.max_sms = static_cast<int>(limit);
        run(backend, x);
        EXPECT_TRUE(most >= 1 && most <= limit) << most << " blocks for " << to_string(x);
      }
    }
  }
}

TEST_F(Launches, FitTheDeviceOrTheProductIsRefused) {
  ExtremeProducts products;
  const int count = chosen_count(900);
  int accepted = 0;
  for (int round = 0; round < count && !HasFailure(); ++round) {
    IdleBackend& backend = each_kind_of_card().at(round % 3);
    GemmArgs args = products.next();
    args.options.device = Device(backend);
    backend.on_launch = [&](const runtime::Launch& launch) {
      EXPECT_TRUE(launch.grid.x >= 1 && launch.grid.x <= INT32_MAX &&
                  launch.shared_bytes <= backend.description().shared_bytes_per_block)
          << launch.grid.x << " blocks for\n"
          << describe(args);
    };
    try {
      gemm(args);
      describe(args);
      ++accepted;
      if (ops::writes_nothing(args)) continue;
      // The tuner may run any candidate.
      const plan::Problem problem = ops::problem_of(args);
      const std::vector<plan::Candidate> ranked = plan::rank(problem, backend.description());
      ops::PreparedGemm(backend, problem, ranked[round % ranked.size()].config).run(args);
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == ErrorCode::invalid_argument ||
                  error.code() == ErrorCode::unsupported)
          << error.what();
    }
  }
  EXPECT_GT(accepted, count / 10);
}

TEST_F(Launches, ArePlannedForTheMostRowsAndTheMostTiles) {
  const plan::DeviceDescription h100 = plan::describe_architecture("h100");
  bfloat16_t* const none = nullptr;
  const int64_t m = ops::max_extent;
  GemmArgs args = {.a = row_major(none, m, 4096),
                   .b = col_major(none, 4096, 2048),
                   .d = row_major(none, m, 2048)};
  const plan::Config split =
      plan::parse_config("hopper tile=64x64x64 stages=4 cluster=1x1x4").value();
  EXPECT_EQ(plan::why_not(split, ops::problem_of(args), h100), "there are too many tiles");
  args.groups = Groups{nullptr, 1};
  EXPECT_GT(plan::rank(ops::problem_of(args), h100).front().seconds, 1);
}

TEST_F(Launches, AreAllOrNothingWhenMemoryRunsOut) {
  static IdleBackend backend("h100");
  int launches = 0;
  backend.on_launch = [&](const runtime::Launch& /*launch*/) { ++launches; };
  // Groups of rows cannot do without their table.
  const GemmCase grouped = {.m = 40, .n = 72, .k = 64, .axis = Groups::Axis::m, .offsets = {7, 40}};
  // First there is no room for the kernels, and then none for the workspace.
  for (int round = 0; round < 2; ++round) {
    launches = 0;
    backend.is_full = true;
    EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, "full", [&] { run(backend, grouped); }));
    EXPECT_EQ(launches, 0);
    backend.is_full = false;
    run(backend, grouped);
    EXPECT_GT(launches, 1);
  }
}

TEST_F(Launches, DoWithoutClustersThatThePartitionLacks) {
  for (const bool is_invariant : {false, true}) {
    const GemmCase deep = {.m = 16, .n = 256, .k = 16384, .batch_invariant = is_invariant};
    static std::array cards = {IdleBackend("h100"), IdleBackend("h100"), IdleBackend("h100")};
    int largest = 0;
    for (IdleBackend& card : cards) {
      card.on_launch = [&](const runtime::Launch& launch) {
        largest = std::max(largest, launch.cluster);
      };
    }
    run(cards[0], deep);
    if (is_invariant) {
      EXPECT_EQ(largest, 8);
    }

    // One says so when it is asked, and the other only at the launch.
    cards[1].largest_cluster = 2;
    cards[2].on_launch = [&](const runtime::Launch& launch) {
      if (launch.cluster > 2)
        throw runtime::Refusal(runtime::Refusal::Of::cluster, ErrorCode::invalid_argument, "no");
      largest = std::max(largest, launch.cluster);
    };
    for (IdleBackend& partition : std::span(cards).subspan(1)) {
      largest = 0;
      run(partition, deep);
      EXPECT_TRUE(largest == 1 || largest == 2) << largest;
    }
  }
}

TEST_F(Launches, DoWithoutTensorMapsThatTheDriverRefuses) {
  static IdleBackend strict("h100");
  int refusals = 0;
  strict.on_encode = [&](const TensorMapArgs& map) {
    for (int i = 1; i + 1 < map.rank; ++i) {
      if (map.strides[i] >= map.strides[i - 1] * map.dims[i]) continue;
      ++refusals;
      throw runtime::Refusal(runtime::Refusal::Of::tensor_map, ErrorCode::unsupported, "strides");
    }
  };
  uint32_t last_block = 0;
  strict.on_launch = [&](const runtime::Launch& launch) { last_block = launch.shared_bytes; };
  run(strict, {.m = 4096, .n = 4096, .k = 4096});
  EXPECT_EQ(refusals, 0);
  for (const Groups::Axis axis : {Groups::Axis::m, Groups::Axis::k}) {
    refusals = last_block = 0;
    run(strict, {.m = 4096, .n = 2048, .k = 4096, .b = {}, .axis = axis, .offsets = {7, 4096}});
    EXPECT_EQ(refusals, 1);
    EXPECT_GT(last_block, 0) << "no GEMM ran";
  }
}

}  // namespace
}  // namespace tegula::test
