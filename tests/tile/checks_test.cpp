// What the compiler and the launch refuse, and what the assembler makes of the examples.
#include <fmt/core.h>

#include "support/parallel.hpp"
#include "support/runtime_fixtures.hpp"
#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

using tile::extents;
using tile::tensor_span;

class TileNvrtc : public WithCompiler {};

TEGULA_TEST_ON(TileNvrtc, "sm_80", "sm_90a", "sm_120");

TEST_P(TileNvrtc, ExamplesHaveNoSpillsStackOrSerialisedWgmma) {
  struct Instance {
    const char* file;
    const char* function;
    int cluster = 1;
    bool is_first_form = true;
  };

  std::vector<Instance> instances = {{"vector_add", "vector_add<float, 2048>"},
                                     {"transpose", "transpose_matrix<half_t, 64, 128>"},
                                     {"layer_norm", "layer_norm<half_t, 2, 4096>"},
                                     {"softmax", "softmax<float, 1, 4096>"},
                                     {"linear_silu", "linear_silu<bfloat16_t, 128, 128, 64>"},
                                     {"batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>"}};
  if (GetParam() == std::string_view("sm_90a")) {
    instances.insert(instances.end(),
                     {{"linear_silu", "linear_silu<half_t, 128, 256, 64>"},
                      {"batched_gemm", "batched_gemm<half_t, 1, 256, 256, 64>", 2},
                      {"attention", "attention<bfloat16_t, 128, 128, 128>"},
                      {"grouped_gemm", "grouped_gemm<half_t, 128, 256, 64>"},
                      {"batched_gemm", "batched_gemm<bfloat16_t, 2, 128, 128, 64>"},
                      {"batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>", 1, false}});
  }
  in_parallel(instances.size(), [&](size_t i) {
    const auto& [file, function, cluster, is_first_form] = instances[i];
    const KernelResources used =
        Program::from_file(fmt::format("examples/tiles/{}.cu", file),
                           {fmt::format("TEGULA_TILE_CLUSTER={}", cluster)})
            .compile(GetParam(),
                     fmt::format("tegula::tile::entry<&{}, {}>", function, is_first_form))
            .kernels.at(0);
    EXPECT_GT(used.registers, 0) << function;
    EXPECT_EQ(used.spill_bytes, 0) << function;
    EXPECT_EQ(used.stack_bytes, 0) << function;
    EXPECT_EQ(used.warnings, std::vector<std::string>{}) << function;
  });
}

TEST_P(TileNvrtc, OccupancyLimitsRegisters) {
  const auto registers = [](const char* define) {
    return Program::from_file("examples/tiles/softmax.cu", {define})
        .compile(GetParam(), "tegula::tile::entry<&softmax<float, 2, 4096>>")
        .kernels.at(0)
        .registers;
  };
  EXPECT_GT(registers("TEGULA_TILE_OCCUPANCY=1"), 48);
  EXPECT_LE(registers("TEGULA_TILE_OCCUPANCY=5"), 48);
}

class TileRefusal : public TileTest {
 protected:
  tile::Kernel gemm() const {
    return compile("examples/tiles/batched_gemm.cu", "batched_gemm<half_t, 1, 128, 256, 64>");
  }
};

TEGULA_TEST_ON(TileRefusal, "cuda:0", "emulated:sm_90a");

TEST_P(TileRefusal, MisuseIsACompileErrorThatNamesTheFix) {
  struct Misuse {
    const char* body;
    const char* message;
    int cluster = 1;
  };

  const std::vector<Misuse> misuses = {
      {"zeros<Floats<256, 256>>()", "with TEGULA_TILE_CLUSTER=2 it may have twice the rows"},
      {"zeros<Floats<256, 512>>()", "such as 128 x 256 floats", 2},
      {"zeros<Floats<65536, 65536>>()", "such as 128 x 256 floats"},
      {"element_cast<double>(zeros<Floats<128, 256>>())", "does not fit in registers"},
      {"zeros<Floats<96, 64>>()", "powers of two. Round them up"},
      {"mma(load<1, 4>(in), load<4, 8192>(in), zeros<Floats<1, 8192>>())",
       "may have 16 KiB together"},
      {"mma(load<64, 32>(a), load<64, 64>(a), zeros<Floats<64, 64>>())", "M x K, K x N and M x N"},
      {"mma(load<64, 64>(a), load<64, 64>(in), zeros<Floats<64, 64>>())",
       "different element types"},
      {"mma(load<64, 64>(a), load<64, 64>(a), load<64, 64>(a))", "mma sums in float"},
      {"load<4, 8>(in) + load<8, 4>(in)", "do not broadcast"},
      {"sum<2>(load<4, 8>(in))", "no such axis"},
      {"mma(load<64, 32>(a), transpose(load<64, 16>(a)), zeros<Floats<64, 64>>())",
       ".cu:9: mma takes tiles of M x K, K x N and M x N, or Q of each.\n"
       "  Given: shape<64, 32>, shape<16, 64>, shape<64, 64>."},
      {"broadcast<shape<4, 4>>(load<4, 8>(in))", "does not broadcast to this shape"},
      {"permute(load<4, 8>(in), dimension_map<1, 1>{})", "names each axis of the tile once"},
      {"cat<0>(load<4, 8>(in), load<8, 8>(in))", "two tiles of one shape"},
      {"extract(load<4, 8>(in), shape<8, 8>{}, 0, 0)", "is no longer along any"},
      {"add(load<4, 8>(a), 1, round_toward_zero_t{})", "Only float can round in a direction"},
      {"atomic_or(out.data(), 1)", "take integers"},
      {"atomic_add<memory_order::release>(out.data(), 1)", "no order among themselves", 2},
      {"partial_sum<0>(load<256, 8>(in))", "cannot combine them", 2},
      {"reshape<shape<16>>(load<4, 8>(in))", "keeps the number of elements"},
      {"transpose(zeros<Floats<8>>())", "needs two axes"},
      {"partition_view(in, shape<8>{})", "as many axes as its tensor"},
      {"partition_view(in, shape<8, 8>{}).load(0)", "one index for each axis"},
      {"partition_view(in, shape<8, 8>{}).load(0, 0.5)", "Indices are integers"},
      {"partition_view(in, shape<8, 8>{}).store(load<8, 8>(in), 0, 0)", "elements are const"},
      {"partition_view(out, shape<8, 8>{}).store(load<4, 16>(in), 0, 0)", "use reshape"},
      {"partition_view(out, shape<8, 8>{}).store(load<8, 8>(a), 0, 0)", "use element_cast"},
      {"gather_scatter_view(in, shape<8, 8>{}, integral_constant<0>{}).load(0, 0)",
       "takes a tile of integers"},
      {"store(in.data() + iota<tile<int, shape<8>>>(), 1)", "elements are const"},
      {"sum<0>(load<256, 8>(in))", "cannot combine them", 2},
      {"load<128, 128>(in) + transpose(load<128, 128>(in)) * zeros<Floats<128, 128>>()",
       "cannot trade them", 2},
      {"load<8, 8>(out)", "while another may write it", 2},
      {"tegula::tile::load(out.data() + iota<tile<int, shape<8>>>())", "while another writes them",
       2},
      {"", "TEGULA_TILE_CLUSTER is 1, 2 or 4", 3}};
  in_parallel(misuses.size(), [&](size_t i) {
    const Program program(fmt::format(R"(
        #include <tegula/tile.hpp>
        using namespace tegula::tile;
        template <int... Extents>
        using Floats = tile<float, shape<Extents...>>;
        template <int Rows, int Columns, class Span>
        auto load(const Span& span) {{ return partition_view(span, shape<Rows, Columns>{{}}).load(0, 0); }}
        void misuse(tensor_span<const half_t, 2> a, tensor_span<const float, 2> in,
                    tensor_span<float, 2> out) {{ {}; }})",
                                      misuses[i].body),
                          {fmt::format("TEGULA_TILE_CLUSTER={}", misuses[i].cluster)});
    EXPECT_TRUE(fails_with(ErrorCode::compile_failed, misuses[i].message, [&] {
      tile::Kernel(device(), program, "misuse");
    })) << misuses[i].body;
  });
}

TEST_P(TileRefusal, ArgumentsAreCheckedBeforeAnythingRuns) {
  const tile::Kernel kernel = gemm();
  Tensor<half_t> in(device(), 1, 8, 8);
  Tensor<half_t> out(device(), 1, 8, 8);
  const auto a = in.randomize().span<3>();
  const auto c = out.span<3>();
  const auto refuses = [&](std::string_view text, const auto&... arguments) {
    return fails_with(ErrorCode::invalid_argument, text, [&] { kernel.launch({}, arguments...); });
  };
  const auto moved = [&](auto* data, int64_t rows) {
    return tensor_span(data, extents{1, rows, 8});
  };

  EXPECT_TRUE(refuses("takes 3, and was given 2", a, a));
  EXPECT_TRUE(refuses("it is a pointer to f16, and the parameter is a tensor_span<const f16, 3>",
                      a.data(), a, c));
  EXPECT_TRUE(refuses("argument 2", a, in.span<2>(), c));
  EXPECT_TRUE(refuses("it is a tensor_span<bf16, 3>", a, a,
                      moved(reinterpret_cast<bfloat16_t*>(c.data()), 8)));
  EXPECT_TRUE(refuses("it is a tensor_span<const f16, 3>", a, a, tensor_span<const half_t, 3>(c)));
  EXPECT_TRUE(refuses("an extent of -1", moved(a.data(), -1), a, c));
  EXPECT_TRUE(refuses("its data is null", moved(static_cast<half_t*>(nullptr), 8), a, c));
  auto* const odd = reinterpret_cast<half_t*>(reinterpret_cast<char*>(a.data()) + 1);
  EXPECT_TRUE(refuses("not on a multiple of 2 bytes", moved(odd, 8), a, c));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "exceeds the limit", [&] {
    kernel.launch({.grid = {1, 65536}}, a, a, c);
  }));
  kernel.launch({.grid = {0}}, a, a, c);
  EXPECT_TRUE(out.holds([](int, int, int) { return NAN; }));
}

TEST_P(TileRefusal, AFunctionMustBeNamed) {
  const Program program("#include <tegula/tile.hpp>\nint answer() { return 42; }");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "it is empty",
                         [&] { tile::Kernel(device(), program, ""); }));
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "returns void",
                         [&] { tile::Kernel(device(), program, "answer"); }));
}

}  // namespace
}  // namespace tegula::test
