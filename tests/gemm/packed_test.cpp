// Products with packed weights, and with mixed FP8.
#include <set>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/packed_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;
using Format = WeightFormat;

constexpr Packing int4 = {Format::int4, 128, bf16, false, true};
constexpr Packing nvfp4 = {Format::nvfp4, 16, e4m3, false, true};

class Packed : public OnDevice {};

TEGULA_TEST_ON(Packed, "cpu", "emulated:sm_80", "emulated:sm_90a", "emulated:gfx942",
               "emulated:gfx1100", "cuda:0");

TEST_P(Packed, EveryPackingDecodesToItsDefinition) {
  std::vector<GemmCase> cases;
  std::set<std::string> seen;
  for (const Packing& packing : every_packing()) {
    for (const DataType type : {bf16, f16}) {
      GemmCase x = {.m = 9, .n = 75, .k = 200, .input = type, .output = f32, .packing = packing};
      x.integers = false;
      if (seen.insert(to_string(x)).second) cases.push_back(x);
    }
  }
  const bool is_main = device().name() == "emulated:sm_90a";
  expect_right(device(), some_of(device(), cases, is_main ? 19 : 5));
}

TEST_P(Packed, AnySizesWithBatchesAndOddOperands) {
  std::vector<GemmCase> cases;
  for (const auto& [m, n, k] : {std::array{1, 1, 1}, {3, 17, 63}, {16, 130, 2880}, {5, 40, 0}}) {
    cases.push_back(
        {.m = m, .n = n, .k = k, .batch = 2, .d = {.pitch_multiple = 1}, .packing = nvfp4});
  }
  cases.push_back({.m = 30,
                   .n = 64,
                   .k = 130,
                   .batch = 3,
                   .a = {.column_major = true},
                   .b = {.single = true},
                   .d = {.column_major = true},
                   .beta = 1,
                   .packing = int4});
  expect_right(device(), cases);
}

TEST_P(Packed, EveryNvfp4ScaleIsExact) {
  constexpr int depth = 16;
  constexpr int columns = 127;
  std::vector<float8_e4m3_t> every_scale(columns);
  for (int i = 0; i < columns; ++i) every_scale[i].bits = i;
  std::vector<bfloat16_t> identity(size_t{depth} * depth);
  for (size_t i = 0; i < depth; ++i) identity[i * (depth + 1)] = 1.0F;
  const Buffer scales(device(), every_scale);
  const Buffer a(device(), identity);
  const Buffer<float> found(device(), size_t{depth} * columns);
  const Buffer<float> expected(device(), size_t{depth} * columns);
  // The faster decoding allows a scale of 0 only for codes of 0.
  for (const bool is_modest : {true, false}) {
    std::vector<uint8_t> codes(size_t{depth} * columns);
    for (size_t i = 0; i < codes.size(); ++i)
      codes[i] = is_modest && i % columns == 0 ? 0 : i / columns;
    const Buffer stored(device(), codes);
    const PackedWeights b =
        pack({row_major(stored.data(), depth, columns), row_major(scales.data(), 1, columns)},
             Format::nvfp4);
    EXPECT_EQ(b.view.packing.has_modest_scales, is_modest);
    gemm({.a = row_major(a.data(), depth, depth),
          .b = b,
          .d = row_major(found.data(), depth, columns),
          .options = {.device = device()}});
    dequantize(b, row_major(expected.data(), depth, columns));
    EXPECT_EQ(found.read(), expected.read()) << is_modest;
  }
}

TEST_P(Packed, ScalesOfAnySizeAreExact) {
  std::vector<uint8_t> codes(size_t{32} * 2);
  std::vector<bfloat16_t> one_hot(codes.size() * 16);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i / 2 % 16;
  for (size_t i = 0; i < 32; ++i) one_hot[i * 33] = 1.0F;
  const Buffer<uint8_t> stored(device(), codes);
  const Buffer<bfloat16_t> a(device(), one_hot);
  const Buffer<float> found(device(), codes.size());
  const Buffer<float> expected(device(), codes.size());
  for (const Format format : {Format::int4, Format::mxfp4}) {
    for (const float scale : {0x1p-120F, 0x1p-80F, 0x1p9F, 0x1p10F, 0x1p124F}) {
      const Buffer<bfloat16_t> scales(device(), std::vector<bfloat16_t>{1.0F, scale});
      const PackedWeights b =
          pack({row_major(stored.data(), 32, 2), row_major(scales.data(), 1, 2)}, format);
      EXPECT_EQ(b.view.packing.has_modest_scales, scale == 0x1p-80F || scale == 0x1p9F);
      gemm({.a = row_major(a.data(), 32, 32),
            .b = b,
            .d = row_major(found.data(), 32, 2),
            .options = {.device = device()}});
      dequantize(b, row_major(expected.data(), 32, 2));
      EXPECT_EQ(found.read(), expected.read()) << to_string(format) << " " << scale;
    }
  }
}

class PackedKernels : public OnDevice {};

TEGULA_TEST_ON(PackedKernels, "emulated:sm_90a", "cuda:0");

TEST_P(PackedKernels, UnderEachSchedule) {
  expect_right(device(),
               with_each_schedule(device(), {.m = 70, .n = 520, .k = 1100, .packing = int4}));
}

TEST_P(PackedKernels, GatedExpertsWithBiasesUnderEachSchedule) {
  const GemmCase x = {.m = 300,
                      .n = 200,
                      .k = 576,
                      .packing = nvfp4,
                      .gate = Placement{},
                      .axis = Groups::Axis::m,
                      .offsets = {0, 7, 7, 230, 290},
                      .epilogue = "gate_acc per_column:bf16 + silu acc per_column:f32 + *"};
  expect_right(device(), with_each_schedule(device(), x));
}

TEST_P(PackedKernels, ConsumersShareTheHalvesOfAGatedTile) {
  std::vector<GemmCase> cases;
  for (const Packing& packing : {Packing{}, Packing{Format::int8, 32, bf16, true}}) {
    for (const char* schedule : {"", " cluster=1x1x2", " stream=3"}) {
      cases.push_back(
          {.m = 50,
           .n = 200,
           .k = 700,
           .config = "hopper tile=32x256x64 consumers=2 swapped stages=4" + std::string(schedule),
           .packing = packing,
           .gate = aligned_columns});
    }
  }
  expect_right(device(), cases);
}

class MixedFp8 : public OnDevice {};

TEGULA_TEST_ON(MixedFp8, "cpu", "emulated:sm_80", "emulated:sm_90a", "emulated:gfx942",
               "emulated:gfx1201", "cuda:0");

TEST_P(MixedFp8, EachOperandKeepsItsFormat) {
  const GemmCase x = {.m = 40,
                      .n = 144,
                      .k = 288,
                      .input = e5m2,
                      .a = aligned_rows,
                      .b = aligned_columns,
                      .integers = false,
                      .b_type = e4m3};
  std::vector<GemmCase> cases = {x};
  if (device().name() == "emulated:sm_90a" || device().name() == "cuda:0")
    cases = with_each_schedule(device(), x);
  // This one becomes the transposed product.
  GemmCase& turned = cases.emplace_back(x);
  turned.d = aligned_columns;
  turned.scale_a = {Scales::each};
  expect_right(device(), cases);
}

}  // namespace
}  // namespace tegula::test
