#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "support/devices.hpp"
#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Plans : public OnDevice {};

TEGULA_TEST_ON(Plans, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0");

class KernelPlans : public OnDevice {};

TEGULA_TEST_ON(KernelPlans, "emulated:sm_80", "emulated:sm_90a", "cuda:0");

PlanArgs pointers_of(const GemmArgs& x) {
  const auto floats = [](const ConstMatrix& view) { return static_cast<const float*>(view.data); };
  return {.a = x.a.data,
          .b = x.b.data,
          .d = x.d.data,
          .c = x.c.data,
          .alpha = x.alpha,
          .beta = x.beta,
          .epilogue = x.epilogue,
          .gate = x.gate.data,
          .scale_a = floats(x.scale_a),
          .scale_b = floats(x.scale_b),
          .scale_gate = floats(x.scale_gate),
          .offsets = x.groups ? x.groups->offsets : nullptr};
}

TEST_P(Plans, TakeOtherPointersAndScalars) {
  const GemmCase planned = {.m = 40, .n = 72, .k = 96, .beta = 1};
  GemmArgs description = GemmData(device(), planned).args();
  description.a.data = description.b.data = description.c.data = description.d.data = nullptr;
  const Plan plan(description);

  std::vector<GemmCase> calls(7, planned);
  calls[1].a.offset = 1;
  calls[2].b.offset = 1;
  calls[3].c.offset = 1;
  calls[4].d.offset = 1;
  calls[5].beta = 0;
  calls[6].alpha = 0;
  for (const GemmCase& call : calls) {
    GemmData data(device(), call);
    plan.run(pointers_of(data.args()));
    EXPECT_EQ(data.verdict(), "") << to_string(call);
  }
}

TEST_P(Plans, TakeAnotherGateScalesOffsetsAndBias) {
  const GemmCase planned = {.m = 40,
                            .n = 72,
                            .k = 160,
                            .input = DataType::e4m3,
                            .a = aligned_rows,
                            .b = aligned_columns,
                            .gate = aligned_columns,
                            .scale_a = Scales{Scales::each},
                            .scale_b = Scales{Scales::each},
                            .axis = Groups::Axis::m,
                            .offsets = {10, 40},
                            .epilogue = "acc per_column:bf16 + gate_acc -"};
  const GemmData first(device(), planned);
  const Plan plan(first.args());

  std::vector<GemmCase> calls(4, planned);
  calls[0].offsets = {33, 35};
  calls[1].tensors.offset = 1;
  calls[2].scale_a->placement.offset = calls[2].scale_b->placement.offset = 1;
  calls[3].gate->offset = 1;
  for (GemmCase& call : calls) {
    call.seed = 1;
    const GemmData data(device(), call);
    plan.run(pointers_of(data.args()));
    EXPECT_EQ(data.verdict(), "") << to_string(call);
  }
}

TEST_P(KernelPlans, UseTheCallersWorkspaceAtAnyAddress) {
  GemmData data(device(), {.m = 16, .n = 64, .k = 40001, .a = {.pitch_multiple = 1}});
  GemmArgs args = data.args();
  const size_t size = workspace_size(args);
  ASSERT_GT(size, 0);
  EXPECT_EQ(Plan(args).workspace_size(), size);
  const Buffer memory(device(), std::vector<std::byte>(size + 64, std::byte{0xff}));

  args.workspace = {memory.data() + 1, size / 2};
  EXPECT_THAT([&] { gemm(args); },
              ThrowsMessage<Error>(HasSubstr("this call needs " + std::to_string(size))));
  args.workspace = {memory.data() + 1, size};
  gemm(args);
  EXPECT_EQ(data.verdict(), "");
  const std::vector<std::byte> after = memory.read();
  EXPECT_THAT(after, testing::Contains(testing::Ne(std::byte{0xff})));
  EXPECT_THAT(std::vector(after.end() - 63, after.end()), testing::Each(std::byte{0xff}));
}

TEST_P(KernelPlans, CachePoliciesChangeNoResult) {
  GemmData data(device(), {.m = 152, .n = 152, .k = 100});
  GemmArgs args = data.args();
  args.options.a_policy = access_property::persisting{};
  args.options.b_policy = access_property(access_property::streaming{}, 0.5F);
  args.options.d_policy = access_property::normal{};
  gemm(args);
  EXPECT_EQ(data.verdict(), "");
}

struct Types {
  using ADataType = half_t;
  using BDataType = half_t;
  using CDataType = float;
  using AccDataType = float;
};

struct Layouts {
  using ALayout = RowMajor;
  using BLayout = ColMajor;
  using CLayout = ColMajor;
};

TEST_P(Plans, BuilderRunsABatchWithStrides) {
  const Buffer a(device(), std::vector<half_t>{1, 2, 3, -1, 4, 5, 6, -1});  // 2 x 3, rows 4 apart
  const Buffer b(device(),
                 std::vector<half_t>{1, 0, 0, 0, 1, 1, 2, 0, 0, 0, 0, 2});  // two of 3 x 2
  const Buffer c(device(), std::vector<float>(8, 100));
  const GemmBuilder<Types, Layouts>::value product;
  product.run({.m = 2,
               .n = 2,
               .k = 3,
               .a = a.data(),
               .b = b.data(),
               .c = c.data(),
               .lda = 4,
               .batch = 2,
               .batch_stride_a = 0,
               .alpha = 2,
               .beta = 1,
               .options = {.device = device()}});
  EXPECT_THAT(c.read(), testing::ElementsAre(102, 108, 110, 122, 104, 116, 112, 124));
}

struct ByteTypes {
  using ADataType = int8_t;
  using BDataType = int8_t;
  using CDataType = float;
  using AccDataType = int32_t;
};

TEST(Builder, PassesOnGatesScalesAndGroups) {
  const GemmOptions options = {.device = Device("cpu")};
  const std::vector<int8_t> a = {1, 2, 3, 4, 5, 6};  // 3 x 2
  const std::vector<int8_t> b = {1, 1, 2, 2};        // two of 2 x 1
  const std::vector<int8_t> gate = {1, 0, 0, 1};
  const std::vector<float> scales = {1, 2, 4};
  const std::vector<int32_t> offsets = {1, 2};
  const GemmBuilder<ByteTypes, Layouts>::value product;
  std::vector<float> c(6, -1);
  product.run({.m = 3,
               .n = 1,
               .k = 2,
               .a = a.data(),
               .b = b.data(),
               .c = c.data(),
               .options = options,
               .epilogue = epilogue::gate_acc + epilogue::acc,
               .gate = gate.data(),
               .scale_a = row_major(scales.data(), 3, 1),
               .scale_b = row_major(&scales[1], 1, 1),
               .scale_gate = row_major(&scales[2], 1, 1),
               .groups = Groups{offsets.data(), 2}});
  EXPECT_THAT(c, testing::ElementsAre(4 + 6, 32 + 56, -1, -1, -1, -1));

  product.run({.m = 3,
               .n = 1,
               .k = 2,
               .a = a.data(),
               .b = &b[1],
               .c = c.data(),
               .options = options,
               .groups = Groups{offsets.data(), 2, Groups::Axis::k}});
  EXPECT_THAT(c, testing::ElementsAre(1, 3, 5, 4, 8, 12));
}

TEST(Builder, NamesALeadingDimensionThatIsTooSmall) {
  const GemmBuilder<Types, Layouts>::value product;
  EXPECT_THAT([&] { product.run({.m = 4, .n = 5, .k = 6, .ldb = 5}); },
              ThrowsMessage<Error>(HasSubstr("ldb is 5; this layout needs at least 6")));
}

TEST(Builder, NamesWhatItsTypesFix) {
  using Pinned = GemmBuilder<Types, Layouts, FixedTile<256, 128>>;
  using Bytes = GemmBuilder<ByteTypes, Layouts>;
  EXPECT_EQ(Pinned::Kernel::GetName(),
            "A f16 row-major, B f16 column-major, C f32 column-major; tile 256x128; "
            "f16 products summed in f32, stages chosen for each size and device");
  EXPECT_EQ(Bytes::GemmShape::GetName(), "tile chosen for each size");
  EXPECT_THAT(Bytes::UniversalGemmProblem::GetName(), HasSubstr("A i8 row-major"));
  EXPECT_THAT(Bytes::GemmPipeline::GetName(), HasSubstr("i8 products summed in i32"));
}

TEST(Builder, DescribesItselfWithoutPointers) {
  const GemmOptions hopper = {.device = Device("emulated:sm_90a")};
  const GemmBuilder<Types, Layouts, FixedTile<256, 128>>::value pinned;
  const std::string text = pinned.describe({.m = 4096, .n = 2048, .k = 1001, .options = hopper});
  for (const char* words :
       {"problem:", "128x256x64", "wgmma", "to repack A", "transposed", "why:"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }

  const GemmBuilder<Types, Layouts, FixedTile<100, 100>>::value odd;
  EXPECT_THAT([&] { odd.describe({.m = 512, .n = 512, .k = 512, .options = hopper}); },
              ThrowsMessage<Error>(
                  testing::AllOf(HasSubstr("options.tile is 100x100"), HasSubstr(" 128x128"))));
}

}  // namespace
}  // namespace tegula::test
