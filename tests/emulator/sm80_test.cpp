// Conformance: the emulator and the card must both give what the PTX manual says.
#include "kernel_test.hpp"

namespace tegula::test {
namespace {

runtime::KernelSource kernel(const std::string& entry) { return kernel_in("sm80.cu", entry); }

using Sm80 = OnDevice;

TEST_P(Sm80, IndicesAndShuffle) {
  const Buffer<int> out(device(), size_t{3} * 96 * 4);
  run(device(), kernel("indices"), {.grid = {3}, .block = {96}}, out.data());
  EXPECT_TRUE(holds(out, generate<int>(3 * 96 * 4, [](int i) {
                      const int warp = i / 4 % 96 / 32;
                      const int lane = i / 4 % 32;
                      return std::vector{3, warp, lane, warp * 32 + (lane * 5 + 3) % 32}[i % 4];
                    })));
}

TEST_P(Sm80, WarpAndBlockBarriers) {
  const Buffer<int> out(device(), 96);
  run(device(), kernel("block_barriers"), {.block = {128}, .shared_bytes = 768}, out.data());
  EXPECT_TRUE(holds(out, generate<int>(96, [](int i) { return (i + 32) % 96 ^ 1; })));
}

TEST_P(Sm80, NamedBarriers) {
  const Buffer<int> out(device(), 96);
  run(device(), kernel("named_barriers"), {.block = {64}, .shared_bytes = 128}, out.data());
  EXPECT_TRUE(holds(out, generate<int>(96, [](int i) { return i; })));
}

TEST_P(Sm80, CopyAsyncFillsWithZeros) {
  constexpr int bytes = 17 * 32;
  const Buffer in(device(), generate<uint8_t>(bytes, [](int i) { return i % 251 + 1; }));
  const Buffer<uint8_t> out(device(), bytes);
  run(device(), kernel("copies"), {.block = {17}, .shared_bytes = bytes}, in.data(), out.data());
  EXPECT_TRUE(holds(out, generate<uint8_t>(bytes, [](int i) {
                      return i % 32 < i / 32 || i % 32 >= 16 ? i % 251 + 1 : 0;
                    })));
}

TEST_P(Sm80, Ldmatrix) {
  const Buffer in(device(), generate<uint16_t>(256, [](int i) { return i; }));
  const Buffer<uint16_t> out(device(), 256);
  for (const bool transposed : {false, true}) {
    const std::string entry = transposed ? "ldmatrix<true>" : "ldmatrix<false>";
    run(device(), kernel(entry), {.block = {32}, .shared_bytes = 512}, in.data(), out.data());
    EXPECT_TRUE(holds(out, generate<uint16_t>(256,
                                              [&](int i) {
                                                int row = i / 8 / 4;
                                                int column = i / 8 % 4 * 2 + i % 2;
                                                if (transposed) std::swap(row, column);
                                                return (i % 8 / 2 * 8 + row) * 7 % 32 * 8 + column;
                                              })))
        << entry;
  }
}

TEST_P(Sm80, CudaPlacesInThreeDimensions) {
  const Buffer<int> out(device(), size_t{24} * 48 * 2);
  run(device(), kernel_in("cuda_style.cu", "places"), {.grid = {2, 3, 4}, .block = {4, 6, 2}},
      out.data());
  EXPECT_TRUE(holds(out, generate<int>(24 * 48 * 2, [](int i) {
                      return i / 2 - (i % 2 == 0 ? 0 : i / 2 % 48 % 32);
                    })));
}

TEST_P(Sm80, CudaShuffles) {
  const Buffer<double> out(device(), size_t{32} * 6);
  run(device(), kernel_in("cuda_style.cu", "shuffles"), {.block = {32}}, out.data());
  EXPECT_TRUE(holds(out, generate<double>(32 * 6, [](int i) {
                      const int lane = i / 6;
                      const std::vector others = {lane % 16 < 3 ? lane : lane - 3,
                                                  lane % 16 > 12 ? lane : lane + 3,
                                                  (lane & 8) != 0 ? lane ^ 9 : lane, 0x49249249,
                                                  lane < 8 ? lane ^ 1 : lane ^ 2};
                      return i % 6 == 0 ? (lane & ~7) + 3.5 : others[i % 6 - 1];
                    })));
}

TEST_P(Sm80, CudaArithmeticAndAtomics) {
  const Buffer sums(device(), std::vector<float>(2));
  run(device(), kernel_in("cuda_style.cu", "totals"), {.grid = {2}, .block = {5}}, sums.data());
  EXPECT_TRUE(holds(sums, {14, -10}));
}

TEST_P(Sm80, CudaStaticAndDynamicSharedArrays) {
  const Buffer values(device(), generate<int>(192, [](int i) { return i; }));
  run(device(), kernel_in("cuda_style.cu", "reverse_and_rotate<int>"),
      {.grid = {3}, .block = {64}, .shared_bytes = 256}, values.data());
  EXPECT_TRUE(
      holds(values, generate<int>(192, [](int i) { return i / 64 * 64 + 63 - (i + 63) % 64; })));
}

TEGULA_TEST_ON(Sm80, "emulated:sm_80", "emulated:sm_90a", "cuda:0");

}  // namespace
}  // namespace tegula::test
