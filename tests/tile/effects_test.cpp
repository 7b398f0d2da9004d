// A tile kernel does what its source reads as, or is refused.
#include <numeric>

#include <gmock/gmock.h>

#include "support/runtime_fixtures.hpp"
#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

using tile::extents;
using tile::tensor_span;

class TileEffects : public TileTest {
 protected:
  tile::Kernel kernel(const std::string& function) const {
    return compile("tests/tile/kernels/effects.cu", function);
  }
};

TEGULA_TEST_ON(TileEffects, "cuda:0", "emulated:sm_90a", "emulated:gfx942");

TEST_P(TileEffects, ALoadIsAValueWhateverOverlapsIt) {
  constexpr int size = 32 * 32;
  std::vector<float> before(3 * size);
  std::iota(before.begin(), before.end(), 0);
  std::vector<float> expected(3 * size);
  for (int i = 0; i < size; ++i) {
    const int transposed = i % 32 * 32 + i / 32;
    before[size + i] = static_cast<float>(i * i % 17);
    expected[i] = expected[2 * size + transposed] = before[i] - before[size + i];
    expected[size + transposed] = before[i] + before[size + i];
  }
  for (const std::string name : {"on_spans", "on_pointers", "on_one_span"}) {
    const Buffer data(device(), before);
    const Buffer other(device(), before);
    const tensor_span span(data.data(), extents{96, 32});
    if (name == "on_pointers") {
      kernel(name).launch({}, data.data(), data.data());
    } else {
      kernel(name).launch(
          {}, name == "on_spans" ? span : tensor_span(other.data(), extents{96, 32}), span);
    }
    EXPECT_EQ(data.read(), expected) << name;
  }
}

TEST_P(TileEffects, AScalarWriteIsRefusedAndWritesNothing) {
  const bool is_emulated = device().backend().uses_host_memory();
  for (const char* name : {"adds_atomically", "adds_plainly", "adds_in_a_call"}) {
    const Buffer count(device(), std::vector{0});
    EXPECT_TRUE(fails_with(is_emulated ? ErrorCode::device_fault : ErrorCode::compile_failed,
                           "Store a tile", [&] { kernel(name).launch({}, count.data()); }))
        << name;
    EXPECT_EQ(count.read()[0], 0);
  }
}

TEST_P(TileEffects, PrintfPrintsOnceForEachBlock) {
  const tile::Kernel prints = kernel("prints");
  testing::internal::CaptureStdout();
  prints.launch({}, static_cast<int*>(nullptr));
  device().synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "once 0\n");
}

TEST_P(TileEffects, TheEmulatorReportsAnUnmaskedAccessPastTheEnd) {
  if (!device().backend().uses_host_memory()) GTEST_SKIP() << "a GPU does not check it";
  const Buffer data(device(), std::vector<float>(128, 1));
  for (const auto& [name, line] : {std::pair("stores_past_the_end", "effects.cu:41"),
                                   {"loads_past_the_end", "effects.cu:46"}}) {
    EXPECT_TRUE(fails_with(ErrorCode::device_fault, line, [&, name = name] {
      kernel(name).launch({}, tensor_span(data.data(), extents{100}));
    }));
  }
  EXPECT_THAT(data.read(), testing::Each(1));
}

TEST_P(TileEffects, ScalarMathsCompilesEverywhere) {
  const Buffer<float> out(device(), 1);
  kernel("scalar_maths").launch({}, tensor_span(out.data(), extents{1}), 4.0F);
  EXPECT_FLOAT_EQ(out.read()[0], 0.5 + 1 + 2 + 4 + 4 + 16 + 1 + 4 + 2 + 3 + 0 + 2);
}

TEST_P(TileEffects, DefinesMayHaveAnyName) {
  const Program program(R"(#include <tegula/tile.hpp>
      #include <tegula/wmma.hpp>
      using namespace tegula::tile;
      static_assert(__LINE__ == 4);
      void fill(tensor_span<T, 1> out) {
        partition_view(out, shape<D>{}).store(full<tile<T, shape<D>>>(M + N + K + B + rows), 0);
      })",
                        {"D=128", "M=1", "N=2", "K=4", "T=float", "B=8", "rows"});
  const Buffer<float> out(device(), 128);
  tile::Kernel(device(), program, "fill").launch({}, tensor_span(out.data(), extents{128}));
  EXPECT_THAT(out.read(), testing::Each(16));
}

class TileEffectsNvrtc : public WithCompiler {};

TEGULA_TEST_ON(TileEffectsNvrtc, "sm_80", "sm_90a");

TEST_P(TileEffectsNvrtc, AScalarWriteDoesNotCompile) {
  // The defines are there to clash with the headers' names.
  const Program program = Program::from_file("tests/tile/kernels/effects.cu", {"M=1", "T=2"});
  const auto compile = [&](const std::string& name) {
    program.compile(GetParam(), "tegula::tile::entry<&" + name + ">");
  };
  for (const char* name : {"adds_atomically", "adds_plainly", "adds_in_a_call"})
    EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "Store a tile", [&] { compile(name); }));
  for (const char* name : {"on_pointers", "prints", "scalar_maths"}) EXPECT_NO_THROW(compile(name));
}

TEST_P(TileEffectsNvrtc, ATileFunctionCannotBeAKernelOfItsOwn) {
  const Program program(R"(#include <tegula/tile.hpp>
      using namespace tegula::tile;
      __global__ void fill(float* out) {
        partition_view(tensor_span(out, shape<8>{}), shape<8>{}).store(zeros<tile<float, shape<8>>>(), 0);
      })");
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "launch_tile_functions_with_tegula_tile_kernel",
                         [&] { program.compile(GetParam(), "fill"); }));
}

}  // namespace
}  // namespace tegula::test
