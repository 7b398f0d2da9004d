// mma on every kind of operand: that it is right, and that it takes the way that it should.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/parallel.hpp"
#include "support/runtime_fixtures.hpp"
#include "tile/random_program.hpp"
#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* forms_file = "bench/tile_forms.cu";

struct Form {
  std::string name;
  bool takes_pointers = false;
  std::string tile = "128, 128, 64";
  int depth = 136;
  std::vector<std::string> defines = {};

  std::string function(std::string_view types) const {
    return fmt::format("{}<Form::{}, {}, {}>", takes_pointers ? "on_pointers" : "on_spans", name,
                       types, tile);
  }
};

class TileForms : public TileTest {
 protected:
  template <class T, class Sum>
  void expect_right(std::string_view types, const Form& form) const {
    constexpr int m = 260;
    constexpr int n = 144;
    constexpr Placement dense = {.pitch_multiple = 1};
    const bool by_rows = form.name == "b_by_rows";
    Tensor<T> a(device(), 1, m, form.depth, dense);
    Tensor<T> b(device(), 1, by_rows ? form.depth : n, by_rows ? n : form.depth, dense);
    Tensor<Sum> c(device(), 1, m, n, dense);
    std::mt19937 random;
    for (Tensor<T>* each : {&a, &b}) each->fill([&] { return random() % 9 - 4.0; });
    std::vector<int> order(m);
    for (int& row : order) row = static_cast<int>(random() % (m + 20)) - 10;
    const Buffer listed(device(), order);

    const tile::Kernel kernel(device(), Program::from_file(forms_file, form.defines),
                              form.function(types));
    if (form.takes_pointers) {
      kernel.launch({.grid = {2}}, a.template span<2>().data(), b.template span<2>().data(),
                    listed.data(), c.template span<2>().data(), m, n, form.depth);
    } else {
      kernel.launch({.grid = {2}}, a.template span<2>(), b.template span<2>(),
                    tile::tensor_span(listed.data(), tile::extents{m}), c.template span<2>());
    }
    const double least_a = form.name == "computed_a" ? 0 : -INFINITY;
    const double least_b = form.name == "computed_b" ? 0 : -INFINITY;
    EXPECT_TRUE(c.holds([&](int, int i, int j) {
      const int row = form.name == "gathered" || form.name == "pointed" ? order[i] : i;
      return sum_of(row >= 0 && row < m ? form.depth : 0, [&](int k) {
        return std::max(a(0, row, k), least_a) *
               std::max(by_rows ? b(0, k, j) : b(0, j, k), least_b);
      });
    })) << form.function(types);
  }

  template <class T, class Sum>
  void expect_right(std::string_view types, const std::vector<Form>& forms) const {
    in_parallel(forms.size(), [&](size_t i) { expect_right<T, Sum>(types, forms[i]); });
  }
};

TEGULA_TEST_ON(TileForms, "cuda:0", "emulated:sm_80", "emulated:sm_90a", TEGULA_EMULATED_AMD);

TEST_P(TileForms, OfHalves) {
  expect_right<half_t, float>("half_t, float", {{"named"},
                                                {"reshaped", true},
                                                {"shifted"},
                                                {"computed_a", true},
                                                {"computed_b"},
                                                {"gathered"},
                                                {"pointed"},
                                                {"gathered", true, "64, 32, 32"},
                                                {"b_by_rows", true, "64, 128, 128"}});
}

TEST_P(TileForms, OnRowsOfAnyAlignment) {
  for (const int depth : {130, 131}) {
    expect_right<half_t, float>("half_t, float", {{"plain", true, "128, 128, 64", depth},
                                                  {"pointed", false, "128, 128, 64", depth}});
  }
}

TEST_P(TileForms, OfEightBits) {
  expect_right<float8_e4m3_t, float>(
      "float8_e4m3_t, float",
      {{"plain", false, "128, 256, 128", 144}, {"b_by_rows", true, "32, 32, 64", 144}});
  expect_right<int8_t, int>("int8_t, int", {{"plain", true, "128, 128, 64", 144},
                                            {"b_by_rows", false, "128, 128, 128", 144}});
}

TEST_P(TileForms, OfTf32AndDouble) {
  expect_right<float, float>("float, float", Form{"tf32", false, "128, 64, 32"});
  expect_right<double, double>(
      "double, double", {{"plain", false, "128, 64, 16"}, {"b_by_rows", true, "64, 64, 32"}});
}

TEST_P(TileForms, InACluster) {
  const std::vector<std::string> pair = {"TEGULA_TILE_CLUSTER=2"};
  expect_right<half_t, float>("half_t, float", {{"plain", true, "256, 128, 64", 136, pair},
                                                {"computed_a", false, "256, 64, 64", 136, pair}});
}

constexpr const char* mixed_source = R"(#include <tegula/tile.hpp>
    using namespace tegula::tile;
    template <class Tile> TEGULA_DEVICE Tile twice(Tile x) { return x * 2; }

    void choose(tensor_span<const half_t, 2> a, tensor_span<const float, 2> r,
                tensor_span<float, 2> c, int turn) {
      const shape<128, 128> square;
      auto sums = zeros<tile<float, shape<128, 128>>>();
      for (const int k : irange(0, 2)) {
        const auto x = partition_view(a, square).load(0, k);
        auto y = x * 3;
        if (k != turn) y = x;
        sums = mma(k == turn ? y : x, k == turn ? x : twice(transpose(x)), sums);
      }
      const auto rest = partition_view(r, square).load(0, 0);
      sums += turn == 1 ? max(rest, 0) : rest;
      partition_view(c, square).store(sums + twice(element_cast<float>(rest)), 0, 0);
    }

    void gather(tensor_span<const half_t, 2> a, tensor_span<const int, 1> list,
                tensor_span<float, 2> c) {
      const shape<128, 128> square;
      const auto rows = partition_view(list, shape<128>{}, -1).load_masked(0);
      const auto x = gather_scatter_view(a, square, integral_constant<0>{}).load(rows, 0);
      partition_view(c, square).store(matmul(x, partition_view(a, square).load(0, 1)), 0, 0);
    })";

TEST_P(TileForms, LoadsAndComputedTilesMixAsValues) {
  Tensor<half_t> a(device(), 1, 128, 256);
  Tensor<float> r(device(), 1, 128, 128);
  Tensor<float> c(device(), 1, 128, 128);
  tile::Kernel(device(), Program(mixed_source), "choose")
      .launch({}, a.randomize().span<2>(), r.randomize().span<2>(), c.span<2>(), 1);
  EXPECT_TRUE(c.holds([&](int, int i, int j) {
    const auto term = [&](int k) {
      return 2 * a(0, i, k) * a(0, j, k) + 3 * a(0, i, 128 + k) * a(0, k, 128 + j);
    };
    return sum_of(128, term) + std::max(r(0, i, j), 0.0) + 2 * r(0, i, j);
  }));
}

TEST_P(TileForms, AShortListOfRowsEndsInItsPadding) {
  Tensor<half_t> a(device(), 1, 128, 256);
  Tensor<float> c(device(), 1, 128, 128);
  const std::vector<int> rows = {7, 0, 127};
  const Buffer list(device(), rows);
  tile::Kernel(device(), Program(mixed_source), "gather")
      .launch({}, a.randomize().span<2>(), tile::tensor_span(list.data(), tile::extents{3}),
              c.span<2>());
  EXPECT_TRUE(c.holds([&](int, int i, int j) {
    return sum_of(i < 3 ? 128 : 0, [&](int k) { return a(0, rows[i], k) * a(0, k, 128 + j); });
  }));
}

// So that a Hopper card runs what other NVIDIA GPUs get.
TEST_P(TileForms, WithoutTma) {
  if (device().backend().uses_host_memory()) GTEST_SKIP() << "emulated:sm_80 has the same code";
  const std::vector<std::string> without = {"TEGULA_TILE_WITHOUT_TMA"};
  expect_right<half_t, float>("half_t, float", {{"named", false, "128, 256, 64", 136, without},
                                                {"shifted", true, "64, 64, 32", 131, without},
                                                {"gathered", true, "128, 64, 64", 136, without}});
  expect_right<int8_t, int>("int8_t, int", Form{"b_by_rows", true, "64, 64, 128", 144, without});
}

class TileWays : public WithCompiler {
 protected:
  KernelResources compiled(const Form& form, std::string_view types = "half_t, half_t") const {
    return Program::from_file(forms_file)
        .compile(GetParam(), "tegula::tile::entry<&" + form.function(types) + ">")
        .kernels.at(0);
  }
};

TEGULA_TEST_ON(TileWays, "sm_90a");

TEST_P(TileWays, AreReportedForEachMma) {
  struct Case {
    Form form;
    const char* way;
    const char* types = "half_t, half_t";
  };

  const char* const by_tma =
      "wgmma; A loaded ahead by TMA, if it can describe the tensor; B loaded ahead by TMA";
  const std::vector<Case> cases = {
      {{"cast"}, by_tma},
      {{"named"}, by_tma},
      {{"reshaped"}, by_tma},
      {{"shifted"}, by_tma},
      {{"plain", false, "128, 256, 128"}, by_tma, "float8_e4m3_t, half_t"},
      {{"plain", true}, "128 x 128 x 64: wgmma; A loaded ahead by cp.async"},
      {{"gathered", true}, "wgmma; A loaded ahead by cp.async"},
      {{"computed_a"}, "A from registers; B loaded ahead"},
      {{"computed_b"}, "B written from registers to shared memory"},
      {{"b_by_rows"}, "B loaded ahead, then transposed", "int8_t, int"},
      {{"plain", false, "64, 64, 32"}, "mma.sync, since wgmma needs"},
      {{"plain", false, "64, 64, 8"}, "cast to tfloat32_t", "float, float"}};
  in_parallel(cases.size(), [&](size_t i) {
    const KernelResources kernel = compiled(cases[i].form, cases[i].types);
    EXPECT_THAT(kernel.mmas, ElementsAre(HasSubstr(cases[i].way))) << i;
    EXPECT_THAT(kernel.warnings, ElementsAre()) << i;
  });
}

TEST_P(TileWays, ALongKernelKeepsItsFeed) {
  // The compiler would not inline this one by itself.
  const Program program(RandomTileProgram(4).source());
  EXPECT_THAT(program.compile(GetParam(), "tegula::tile::entry<&program>").kernels.at(0).mmas,
              testing::Each(HasSubstr(": wgmma;")));
}

TEST_P(TileWays, AFunctionThatIsNotInlinedGoesWithoutAFeed) {
  const Program program(R"(#include <tegula/tile.hpp>
      using namespace tegula::tile;
      __noinline__ void square(const half_t* a, float* c) {
        const shape<128, 128> whole;
        const auto x = partition_view(tensor_span(a, whole), whole).load(0, 0);
        partition_view(tensor_span(c, whole), whole).store(matmul(x, x), 0, 0);
      })");
  EXPECT_THAT(
      program.compile(GetParam(), "tegula::tile::entry<&square>").kernels.at(0).mmas,
      ElementsAre(HasSubstr("at line 6, 128 x 128 x 128: mma.sync with nothing loaded ahead"),
                  HasSubstr("mark each TEGULA_DEVICE")));
}

}  // namespace
}  // namespace tegula::test
