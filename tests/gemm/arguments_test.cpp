// Calls that must be refused by name, and odd ones that must not be.
#include <numeric>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "ops/overlap.hpp"

namespace tegula {
namespace {

using testing::HasSubstr;

class Arguments : public testing::Test {
 protected:
  // Also checks that nothing was written.
  void expect_refused(ErrorCode code, const std::string& words) {
    try {
      gemm(args);
      ADD_FAILURE() << "not refused: " << words;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), code);
      EXPECT_THAT(error.what(), HasSubstr(words));
    }
    for (const float value : memory) ASSERT_EQ(value, 1);
    args = good;
  }

  std::vector<half_t> memory = std::vector<half_t>(1024, 1.0F);
  half_t* const base = memory.data();
  const GemmArgs good = {.a = row_major(base, 4, 6),
                         .b = row_major(base + 100, 6, 5),
                         .d = row_major(base + 200, 4, 5),
                         .options = {.device = Device("cpu")}};
  GemmArgs args = good;
};

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
constexpr ErrorCode unsupported = ErrorCode::unsupported;

TEST_F(Arguments, Shapes) {
  args.b.rows = 7;
  expect_refused(invalid, "b is 7 x 5, but a is 4 x 6");
  args.d.columns = 4;
  expect_refused(invalid, "It must be 4 x 5");
  args.a.rows = -4;
  expect_refused(invalid, "a.rows is -4");
  args.b.columns = int64_t{1} << 31;
  expect_refused(invalid, "b.columns is 2147483648");
  args.a.batch = 3;
  expect_refused(invalid, "a.batch is 3 and d.batch is 1");
  args.a.row_stride = INT64_MIN;
  expect_refused(invalid, "more than 2^56 bytes");
  args.options.max_sms = -1;
  expect_refused(invalid, "options.max_sms is -1");
  args.options.precision = static_cast<Precision>(3);
  expect_refused(invalid, "options.precision is 3");
}

TEST_F(Arguments, Types) {
  args.b.type = DataType::bf16;
  expect_refused(unsupported, "a is f16 and b is bf16");
  args.d.type = DataType::bf16;
  expect_refused(unsupported, "d is bf16; for f16 inputs it must be f16");
  args.a.type = args.b.type = static_cast<DataType>(99);
  expect_refused(unsupported, "unknown type");
}

TEST_F(Arguments, Pointers) {
  args.a.data = nullptr;
  expect_refused(invalid, "a.data is null");
  args.b.data = reinterpret_cast<const char*>(base) + 201;
  expect_refused(invalid, "need a multiple of 2 bytes");
  args.beta = 1;
  expect_refused(invalid, "there is no c");
  args.workspace = std::as_writable_bytes(std::span(base + 110, 10));
  expect_refused(invalid, "workspace overlaps b");
}

TEST_F(Arguments, OverlappingOutput) {
  args.d.row_stride = 4;
  expect_refused(invalid, "d overlaps itself");
  args.d = args.d.batched(2, 0);
  expect_refused(invalid, "d overlaps itself");
  args.d.data = base + 23;
  expect_refused(invalid, "overlaps a");
  args.d.data = base + 81;
  expect_refused(invalid, "overlaps b");
  args.c = row_major(base + 201, 4, 5);
  args.beta = 1;
  expect_refused(invalid, "overlaps c");
}

TEST_F(Arguments, Gates) {
  const ConstMatrix gate = row_major(base + 300, 6, 5);
  args.gate = row_major(base + 300, 6, 4);
  expect_refused(invalid, "gate is 6 x 4, but b is 6 x 5");
  args.gate = gate.batched(2, 30);
  expect_refused(invalid, "gate is a batch of 2 of 6 x 5, but b is 6 x 5");
  args.gate = {gate.data, DataType::bf16, 6, 5, 5};
  expect_refused(unsupported, "gate is bf16 and b is f16");
  args.gate = {nullptr, DataType::f16, 6, 5, 5};
  expect_refused(invalid, "gate.data is null");
  args.gate = row_major(base + 190, 6, 5);
  expect_refused(invalid, "overlaps gate");
  args.epilogue = epilogue::gate_acc;
  expect_refused(invalid, "reads gate_acc, but there is no gate");
  args.gate = gate;
  args.epilogue = relu(epilogue::acc);
  expect_refused(invalid, "never reads gate_acc");
  args.b.columns = args.d.columns = 1 << 30;
  args.gate = args.b;
  expect_refused(invalid, "with a gate it must be at most 1073709056");
}

TEST_F(Arguments, Scales) {
  const auto scales = [&](int rows, int columns) {
    args.a.type = args.b.type = DataType::i8;
    return ConstMatrix{base + 400, DataType::f32, rows, columns, columns};
  };
  args.scale_a = scales(1, 4);
  expect_refused(
      invalid,
      "scale_a is 1 x 4, but a is 4 x 6.\n  Its rows must number 1 or 4, and its columns 1.");
  args.scale_b = scales(6, 5);
  expect_refused(invalid, "scale_b is 6 x 5, but b is 6 x 5");
  args.scale_b = scales(2, 1);
  args.a.columns = args.b.rows = 300;
  args.b.columns = args.d.columns = 200;
  expect_refused(invalid, "Its rows must number 1 or 3, and its columns 1, 2 or 200.");
  args.scale_a = scales(4, 1).batched(2, 4);
  expect_refused(invalid, "scale_a.batch is 2 and d.batch is 1");
  args.scale_a = scales(4, 1);
  args.scale_a.type = DataType::f16;
  expect_refused(unsupported, "scale_a is f16; it must be f32");
  args.scale_a = scales(4, 1);
  args.a.type = args.b.type = DataType::f16;
  expect_refused(unsupported, "scales are for e4m3, e5m2 and i8");
  args.scale_a = scales(4, 1);
  args.d.type = DataType::i32;
  expect_refused(unsupported, "d is i32; with scales");
  args.scale_b = scales(1, 5);
  args.scale_b.data = nullptr;
  expect_refused(invalid, "scale_b.data is null");
  args.scale_a = scales(4, 1);
  args.scale_a.data = base + 218;
  expect_refused(invalid, "overlaps scale_a");

  args.scale_gate = scales(1, 5);
  expect_refused(invalid, "there is a scale_gate, but no gate");
  args.scale_gate = scales(1, 5);
  args.gate = args.b;
  expect_refused(invalid, "there is a scale_gate, but no scale_b");
  args.scale_b = scales(1, 5);
  args.gate = args.b;
  expect_refused(invalid, "but no scale_gate");
  args.scale_b = scales(1, 5);
  args.scale_gate = scales(1, 1);
  args.gate = args.b;
  expect_refused(invalid, "scale_gate is 1 x 1, but scale_b is 1 x 5");
}

TEST_F(Arguments, Groups) {
  const std::vector<int32_t> offsets = {1, 2, 3};
  const Groups rows = {offsets.data(), 3};
  const Groups depths = {offsets.data(), 3, Groups::Axis::k};
  args.groups = rows;
  args.b = args.b.batched(2, 30);
  expect_refused(invalid, "b is a batch of 2 of 6 x 5, but there are 3 offsets");
  args.groups = rows;
  args.epilogue = epilogue::acc + epilogue::per_column(row_major(base, 1, 5).batched(4, 5));
  expect_refused(invalid, "per_column is a batch of 4 of 1 x 5, but there are 3 offsets");
  args.groups = rows;
  args.d = args.d.batched(3, 20);
  expect_refused(invalid, "d is a batch of 3 of 4 x 5; with groups along m it must be one matrix");
  args.groups = depths;
  expect_refused(invalid, "d is 4 x 5, but there are 3 offsets");
  args.groups = depths;
  args.b = args.b.batched(3, 30);
  expect_refused(invalid, "with groups along k it must be one matrix");
  args.groups = {offsets.data(), 65537};
  expect_refused(invalid, "groups.count is 65537; it must be from 0 to 65536");
  args.groups = {offsets.data(), -1};
  expect_refused(invalid, "groups.count is -1");
  args.groups = {offsets.data(), 3, static_cast<Groups::Axis>(2)};
  expect_refused(invalid, "groups.axis is 2");
  args.groups = {nullptr, 3};
  expect_refused(invalid, "groups.offsets is null");
  args.groups = {reinterpret_cast<const int32_t*>(base + 1), 3};
  expect_refused(invalid, "need a multiple of 4 bytes");
  args.groups = {reinterpret_cast<const int32_t*>(base + 196), 3};
  expect_refused(invalid, "overlaps groups.offsets");
}

TEST_F(Arguments, SavedOutputs) {
  using epilogue::acc;
  const Matrix output = row_major(base + 300, 4, 5);
  args.epilogue = save(acc, row_major(base + 300, 5, 4));
  expect_refused(invalid, "save is 5 x 4, but d is 4 x 5");
  args.epilogue = save(acc, {output.data, DataType::i8, 4, 5, 5});
  expect_refused(unsupported, "save is i8; it must have a floating-point type");
  args.epilogue = save(acc, {nullptr, DataType::f16, 4, 5, 5});
  expect_refused(invalid, "save.data is null");
  args.epilogue = save(acc, row_major(base + 300, 4, 5, 4));
  expect_refused(invalid, "save overlaps itself");
  args.epilogue = save(acc, good.d);
  expect_refused(invalid, "overlaps d");
  args.epilogue = save(acc, row_major(base + 110, 4, 5));
  expect_refused(invalid, "overlaps b");
  args.epilogue = save(relu(save(acc, output)), output);
  expect_refused(invalid, "overlaps save");
  args.epilogue = save(acc, output) + epilogue::matrix(output);
  expect_refused(invalid, "overlaps matrix");
  args.epilogue = save(acc, output);
  args.workspace = std::as_writable_bytes(std::span(base + 310, 10));
  expect_refused(invalid, "workspace overlaps save");
  EXPECT_THAT([&] { save(save(save(acc, output), output), output); },
              testing::ThrowsMessage<Error>(HasSubstr("3 saves, and may have 2")));
}

TEST_F(Arguments, BlocksOfOneMatrixMayInterleave) {
  // The trailing update of an LU factorisation.
  const Matrix corner = row_major(base + 8 * 32 + 8, 24, 24, 32);
  args.a = row_major(base + 8 * 32, 24, 8, 32);
  args.b = row_major(base + 8, 8, 24, 32);
  args.c = args.d = corner;
  args.alpha = -1;
  args.beta = 1;
  gemm(args);
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(memory[i], i / 32 >= 8 && i % 32 >= 8 ? -7 : 1);
}

TEST_F(Arguments, EmptyProductsNeedNoPointers) {
  half_t* const none = nullptr;
  gemm({.a = row_major(none, 0, 6), .b = row_major(none, 6, 5), .d = row_major(none, 0, 5)});
  gemm({.a = row_major(none, 4, 6),
        .b = row_major(none, 6, 0),
        .d = row_major(none, 4, 0),
        .beta = 1});
  gemm({.a = row_major(none, 4, 6),
        .b = row_major(none, 6, 5),
        .d = row_major(none, 4, 5).batched(0, 20)});

  gemm({.a = row_major(none, 4, 0),
        .b = row_major(none, 0, 5),
        .d = good.d,
        .c = good.d,
        .beta = 2});
  EXPECT_EQ(std::accumulate(memory.begin(), memory.end(), 0.0F), 1024 + 20);
}

std::multiset<uintptr_t> bytes_of(const ConstMatrix& x) {
  std::multiset<uintptr_t> bytes;
  for (int64_t i = 0; i < x.batch * x.rows * x.columns; ++i) {
    const int64_t element = i / x.columns / x.rows * x.batch_stride +
                            i / x.columns % x.rows * x.row_stride + i % x.columns * x.column_stride;
    for (int byte = 0; byte < size_of(x.type); ++byte) {
      bytes.insert(reinterpret_cast<uintptr_t>(x.data) + element * size_of(x.type) + byte);
    }
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::vector<float> memory(2000);
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  const auto draw = [&]() -> ConstMatrix {
    return {&memory[between(990, 1010)],
            between(0, 1) == 0 ? DataType::f16 : DataType::f32,
            between(1, 4),
            between(1, 4),
            between(-20, 20),
            between(-6, 6),
            between(1, 3),
            between(-40, 40)};
  };
  for (int round = 0; round < 5000; ++round) {
    const ConstMatrix first = draw();
    const ConstMatrix second = draw();
    const std::multiset<uintptr_t> taken = bytes_of(first);
    const auto is_taken = [&](uintptr_t byte) { return taken.contains(byte); };
    ASSERT_EQ(ops::overlap(first, second), std::ranges::any_of(bytes_of(second), is_taken));
    ASSERT_EQ(ops::overlaps_itself(first), std::ranges::adjacent_find(taken) != taken.end());
  }
}

}  // namespace
}  // namespace tegula
