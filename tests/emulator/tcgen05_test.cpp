// Each broken rule of tcgen05 gives its report. The mistakes are made in kernels/tcgen05.cu.
#include "kernel_test.hpp"

namespace tegula::test {
namespace {

struct Mistake {
  const char* name;
  const char* report = "";
  uint32_t blocks = 1;
  uint32_t cluster = blocks;
  const char* device = "emulated:sm_100a";
};

std::ostream& operator<<(std::ostream& out, const Mistake& mistake) { return out << mistake.name; }

std::vector<float> sums_with(const Mistake& mistake) {
  const Device device(mistake.device);
  const Buffer sums(device, std::vector<float>(size_t{128} * mistake.cluster));
  run(device, kernel_in("tcgen05.cu", "products<" + std::to_string(mistake.blocks) + ">"),
      {.grid = {mistake.cluster},
       .block = {128},
       .cluster = static_cast<int>(mistake.cluster),
       .shared_bytes = 4112},
      mistake.name, sums.data());
  return sums.read();
}

TEST(Tcgen05, TheKernelIsRightWithoutAMistake) {
  EXPECT_EQ(sums_with({"None"}), std::vector<float>(128, 16));
  EXPECT_EQ(sums_with({.name = "None", .blocks = 2}), std::vector<float>(256, 16));
}

const Mistake mistakes[] = {
    {"NoWaitForTheCommit", "of tensor memory while a tcgen05.mma is still writing it"},
    {"NoCommit", "deadlock"},
    {"LastCommitIgnored", "ends before this tcgen05.commit has arrived"},
    {"OperandOverwritten", "which a tcgen05.mma is still reading"},
    {"NoProxyFence", "missing fence: a tcgen05.mma reads offset"},
    {"NoFenceBeforeTheLoad", "a tcgen05.ld is not ordered after the tcgen05.mma"},
    {"NoFenceAfterTheLoad", "which a tcgen05.ld has not let go"},
    {"NoFenceBeforeTheNextProduct", "a tcgen05.mma is not ordered after the tcgen05.ld"},

    {"LanesOfAnotherWarp", "lane out of reach: a tcgen05.ld starts at lane 0"},
    {"LoadPastTheEnd", "a tcgen05.ld touches columns 488 to 519, which are not allocated"},
    {"AddressTakenForZero", "a tcgen05.mma touches columns 0 to 31, which are not allocated"},
    {"NeverFreed", "tensor memory left allocated: the block ends with the 32 columns"},
    {"WrongSizeFreed", "names 64 columns at 0x1e0, which is no allocation"},
    {"OddAllocation", "asks for 48 columns"},
    {"TooMuchAllocated", "waits for 32 columns, which its own block holds"},
    {"AllocationAfterTheLast", "follows finish_allocating()"},

    {"DescriptorOfWgmma", "has 1 in bits 46-48"},
    {"TypeOfAnotherKind", "2 is no type of input"},
    {"WrongHeight", "no shape of 96 x 32 for one block"},

    {"WrongWidth", "no shape of 256 x 24 for a pair", 2},
    {"CommitOfOneBlock", "has cta_group::1, but the kernel has used cta_group::2", 2},
    {"OnlyOneBlockAllocates", "waiting in tcgen05.alloc for the pair's other block", 2},
    {"PairWithoutACluster", "is for a pair, but the cluster's size is 1", 2, 1},
    {"OnHopper", "sm_90a has no tcgen05", 1, 1, "emulated:sm_90a"},
};

class Tcgen05Reports : public testing::TestWithParam<Mistake> {};

TEST_P(Tcgen05Reports, NameTheRuleAndTheLine) {
  const std::string report = error_of(ErrorCode::device_fault, [] { sums_with(GetParam()); });
  EXPECT_TRUE(contains(report, GetParam().report));
  EXPECT_TRUE(contains(report, "tcgen05.cu:"));
}

INSTANTIATE_TEST_SUITE_P(, Tcgen05Reports, testing::ValuesIn(mistakes),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tegula::test
