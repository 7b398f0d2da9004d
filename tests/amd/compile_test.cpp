// The real compilers, with no GPU: hipRTC, and clang ahead of time. The tests read the code
// objects.
#include <cstring>
#include <regex>
#include <set>

#include <fmt/core.h>

#include <tegula/program.hpp>
#include <tegula/tile_kernel.hpp>

#include "amd/kernel_list.hpp"
#include "backends/registry.hpp"
#include "base/files.hpp"
#include "runtime/code_object.hpp"
#include "support/command.hpp"
#include "support/parallel.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

// Empty if the program is not installed.
std::string path_of(const std::string& program) {
  const std::string path = "/usr/bin/" + program;
  return std::filesystem::exists(path) ? path : "";
}

// A tile kernel states its own, in the binary.
int launched_shared_bytes(const ListedKernel& kernel, const std::string& image) {
  if (!is_tile_kernel(kernel.source)) return kernel.shared_bytes;
  tile::detail::Signature signature;
  const std::string bytes = image.substr(image.find(signature.tag, 0, sizeof(signature.tag)));
  std::memcpy(&signature, bytes.data(), sizeof(signature));
  EXPECT_EQ(signature.threads % 64, 0);
  return signature.shared_bytes;
}

class CodeObjects : public WithEmptyCache, public testing::WithParamInterface<const char*> {
 protected:
  std::string disassembled(const std::string& image, size_t number) const {
    const std::string path = root / fmt::format("{}.out", number);
    write_file_atomically(path, image);
    return run_command({disassembler, "-d", path}).out;
  }

  void expect_clean(const ListedKernel& kernel, const std::string& image, size_t number) const {
    SCOPED_TRACE(kernel.description);
    const std::vector<KernelResources> kernels = runtime::code_object::kernel_resources(image);
    ASSERT_FALSE(kernels.empty());
    for (const KernelResources& used : kernels) {
      EXPECT_GT(used.registers, 0);
      EXPECT_EQ(used.stack_bytes, 0);
      EXPECT_EQ(used.spill_bytes, 0);
      EXPECT_LE(used.static_shared_bytes + launched_shared_bytes(kernel, image),
                card.shared_bytes_per_block);
    }
    if (kernel.instructions.empty()) return;
    const std::string code = disassembled(image, number);
    for (const std::string& instruction : kernel.instructions) {
      EXPECT_NE(code.find(instruction), std::string::npos) << instruction;
    }
  }

  const plan::DeviceDescription card = plan::describe_architecture(GetParam());
  const std::string disassembler = path_of("llvm-objdump-22");
};

bool has_hiprtc() {
  try {
    return !backends::compiler_for("gfx942").version().empty();
  } catch (const Error&) {
    return false;
  }
}

const auto name_of = [](const auto& info) { return info.param; };

class Hiprtc : public CodeObjects {
  void SetUp() override {
    if (!has_hiprtc() || disassembler.empty()) GTEST_SKIP() << "run scripts/install-amd-tools";
  }
};

INSTANTIATE_TEST_SUITE_P(, Hiprtc, testing::Values("gfx90a", "gfx942", "gfx1100", "gfx1201"),
                         name_of);

TEST_P(Hiprtc, CompilesEveryGemmAndExampleCleanly) {
  const std::vector<ListedKernel> cases = kernels_to_compile(card);
  // hipRTC compiles one kernel at a time, so more threads would gain nothing.
  for (size_t i = 0; i < cases.size(); ++i) {
    const runtime::KernelSource& source = cases[i].source;
    // Program picks a tile kernel's form, as a launch would.
    expect_clean(cases[i],
                 is_tile_kernel(source)
                     ? Program(source.text).compile(GetParam(), source.entry).image
                     : backends::compiler_for(GetParam()).compile(source).image,
                 i);
  }
}

TEST_P(Hiprtc, GivesOnlyStreamingAccessesTheNontemporalModifier) {
  const runtime::KernelSource source = {R"(
      #include <tegula/access_property.hpp>
      #include <tegula/device/arch/arch.hpp>
      using namespace tegula;
      template <class Kind>
      void move(const int* from, int* to) {
        const auto policy = uint64_t(access_property(Kind()));
        arch::store_global(to + threadIdx.x, arch::load_global(from + threadIdx.x, policy), policy);
      }
      __global__ void copy(const int* from, int* to) {
        move<access_property::streaming>(from, to);
        move<access_property::persisting>(from + 512, to + 512);
      })",
                                        "copy"};
  const std::string code =
      disassembled(backends::compiler_for(GetParam()).compile(source).image, 0);
  const std::regex access("global_(load|store).*");
  const std::regex modifier(" (slc|nt|th:TH_(LOAD|STORE)_NT) ");
  std::multiset<std::pair<std::string, bool>> found;
  for (std::sregex_iterator line(code.begin(), code.end(), access), end; line != end; ++line) {
    found.emplace(line->str(1), std::regex_search(line->str(), modifier));
  }
  EXPECT_EQ(found,
            (decltype(found){{"load", false}, {"load", true}, {"store", false}, {"store", true}}));
}

// Links Debian's build of ROCm's math library. Empty if that is not installed.
std::vector<std::string> math_library_flags() {
  std::vector<std::string> flags;
  for (const std::filesystem::path& folder : std::filesystem::directory_iterator("/usr/lib")) {
    // It is older than gfx950, but asks only which generation it runs on.
    for (const char* name :
         {"ocml", "oclc_correctly_rounded_sqrt_on", "oclc_daz_opt_off", "oclc_finite_only_off",
          "oclc_unsafe_math_off", "oclc_isa_version_940"}) {
      const std::string file = folder / fmt::format("amdgcn/bitcode/{}.bc", name);
      if (std::error_code ignored; std::filesystem::exists(file, ignored)) {
        flags.insert(flags.end(), {"-Xclang", "-mlink-builtin-bitcode", "-Xclang", file});
      }
    }
  }
  return flags;
}

class Clang : public CodeObjects {
 protected:
  void SetUp() override {
    if (clang.empty() || disassembler.empty() || math_library.empty()) {
      GTEST_SKIP() << "run scripts/install-amd-tools";
    }
  }

  const std::string clang = path_of("clang++-22");
  const std::vector<std::string> math_library = math_library_flags();
};

INSTANTIATE_TEST_SUITE_P(, Clang, testing::Values("gfx950"), name_of);

TEST_P(Clang, CompilesEveryGemmAndExampleAheadOfTime) {
  std::vector<ListedKernel> cases = kernels_to_compile(card);
  cases.push_back(kernel_in("tests/amd/kernels/atoms.cu", "atoms", {"v_mfma_f32_32x32x8_f16"}));
  in_parallel(cases.size(), [&](size_t i) {
    const std::string path = root / fmt::format("{}.hip", i);
    const runtime::KernelSource& source = cases[i].source;
    write_file_atomically(
        path, fmt::format("{}\n__device__ auto instantiated = &{};\n", source.text, source.entry));
    std::vector<std::string> words = math_library;
    words.insert(
        words.begin(),
        {clang, "-std=c++20", "-O3", "-fno-strict-aliasing", "-xhip", "--offload-arch=" + card.arch,
         "--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-Iinclude",
         "-include", "tests/amd/kernels/without_hip_headers.hpp", path, "-o", path + ".out"});
    const Outcome outcome = run_command(words);
    ASSERT_EQ(outcome.status, 0) << cases[i].description << outcome;
    expect_clean(cases[i], read_file(path + ".out", size_t{1} << 24), i);
  });
}

TEST_P(Clang, TakesTheHeadersInItsHostPass) {
  const Outcome outcome =
      run_command({clang, "-std=c++20", "-xhip", "--offload-arch=" + card.arch, "--cuda-host-only",
                   "-fsyntax-only", "-nogpuinc", "-nogpulib", "-Iinclude", "-include",
                   "tests/amd/kernels/without_hip_headers.hpp", "-include", "tegula/tegula.hpp",
                   "-include", "examples/tiles/batched_gemm.cu", "examples/fragments/gemm.cu"});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(KernelList, HasEveryExample) {
  // Its host code is CUDA's, and its kernel is batched_gemm.cu.
  std::set<std::string> listed = {"examples/tiles/ahead_of_time.cu"};
  for (const ListedKernel& kernel : kernels_to_compile(plan::describe_architecture("gfx942"))) {
    listed.insert(kernel.source.file_name);
  }
  for (const auto& file : std::filesystem::recursive_directory_iterator("examples")) {
    EXPECT_TRUE(file.path().extension() != ".cu" || listed.contains(file.path())) << file;
  }
}

class HiprtcPrograms : public WithEmptyCache {
  void SetUp() override {
    if (!has_hiprtc()) GTEST_SKIP() << "run scripts/install-amd-tools";
  }
};

TEST_F(HiprtcPrograms, ReportParametersAndResources) {
  const runtime::KernelSource source = {R"(
      #include <tegula/access_property.hpp>
      #include <tegula/device/arch/arch.hpp>
      using namespace tegula;
      uint64_t policy() { return uint64_t(access_property(access_property::streaming())); }
      template <class T>
      __global__ void hungry(bool, T, annotated_ptr<int>, int* data) {
        __shared__ volatile int shared[100];
        volatile int local[50];
        local[data[0]] = shared[arch::load_global(data + threadIdx.x, policy())];
        shared[data[2]] = local[data[blockDim.x]];
      })",
                                        "hungry<short>"};
  EXPECT_EQ(backends::compiler_for("gfx942:xnack-").compile(source).parameter_sizes,
            (std::vector{1, 2, 16, 8}));
  const KernelResources used = Program(source.text).compile("gfx1100", source.entry).kernels.at(0);
  EXPECT_EQ(used.static_shared_bytes, 400);
  EXPECT_GE(used.stack_bytes, 200);
}

TEST_F(HiprtcPrograms, TakeEveryFragmentAndTheCheckingKernels) {
  const std::string text = read_file("tests/blocks/kernels/fragments.cu", size_t{1} << 20);
  EXPECT_EQ(Program(text).compile("gfx942").kernels.size(), 2);
  EXPECT_EQ(Program(text).compile("gfx1201").kernels.size(), 2);
  EXPECT_EQ(Program("#include <tegula/device/kernels/check/kernels.hpp>")
                .compile("gfx90a",
                         "tegula::detail::checking::kernel<tegula::detail::checking::FillParams>")
                .kernels.size(),
            1);
}

TEST_F(HiprtcPrograms, FailWithTheReason) {
  const auto fails = [](ErrorCode code, std::string_view reason, const Program& program,
                        const char* arch) {
    return fails_with(code, reason, [&] { program.compile(arch); });
  };
  EXPECT_TRUE(fails(ErrorCode::compile_failed, "kernel.cu:2", Program("\nwrong;"), "gfx942"));
  EXPECT_TRUE(fails(ErrorCode::compile_failed, "lack this instruction",
                    Program("#include <tegula/device/arch/arch.hpp>\n"
                            "__global__ void k() { tegula::arch::wait_cluster(); }"),
                    "gfx942"));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, "gfx90a", Program(""), "gfx1030"));
  if (backends::compiler_for("gfx950").version().starts_with("hipRTC 6.")) {
    EXPECT_TRUE(fails(ErrorCode::unavailable, "ROCm 7.0", Program(""), "gfx950"));
  }
}

}  // namespace
}  // namespace tegula::test
