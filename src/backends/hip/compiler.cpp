// Compiles HIP C++ to a code object with hipRTC.
#include <map>
#include <memory>

#include "backends/hip/architectures.hpp"
#include "backends/hip/hip.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/code_object.hpp"
#include "runtime/embedded_headers.hpp"

namespace tegula::backends::hip {
namespace {

// Type punning behaves as under NVRTC.
constexpr std::array flags = {"-std=c++20", "-O3", "-fno-strict-aliasing"};

// Makes the source mean what it does under NVRTC. There, a function with no annotation is a device
// function, and no 64-bit `long long` types stand in the way of Tegula's.
constexpr std::string_view prologue =
    "#define int64_t tegula_int64_t\n"
    "#define uint64_t tegula_uint64_t\n"
    "using int64_t = long;\n"
    "using uint64_t = unsigned long;\n"
    "#pragma clang force_cuda_host_device begin\n";
constexpr std::string_view epilogue = "\n\n#pragma clang force_cuda_host_device end\n";

void check(hiprtcResult result) {
  if (result == HIPRTC_SUCCESS) return;
  fail(result == HIPRTC_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::compile_failed,
       "hipRTC failed with {}.", hiprtc().hiprtcGetErrorString(result));
}

struct DestroyProgram {
  void operator()(hiprtcProgram program) const { hiprtc().hiprtcDestroyProgram(&program); }
};

using OwnedProgram = std::unique_ptr<std::remove_pointer_t<hiprtcProgram>, DestroyProgram>;

OwnedProgram create_program(const runtime::KernelSource& source) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const runtime::EmbeddedHeader& header : runtime::embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::string text = fmt::format("{}#line 1 {}\n{}{}", prologue,
                                       string_literal(source.file_name), source.text, epilogue);
  hiprtcProgram program = nullptr;
  // hipRTC writes a file of this name, so it is not the user's.
  check(hiprtc().hiprtcCreateProgram(&program, text.c_str(), "kernel.hip",
                                     static_cast<int>(names.size()), texts.data(), names.data()));
  return OwnedProgram(program);
}

std::string fetch(const OwnedProgram& program, hiprtcResult (*get_size)(hiprtcProgram, size_t*),
                  hiprtcResult (*get)(hiprtcProgram, char*)) {
  size_t size = 0;
  check(get_size(program.get(), &size));
  std::string bytes(size, '\0');
  if (size > 0) check(get(program.get(), bytes.data()));
  return bytes;
}

class HiprtcCompiler final : public runtime::Compiler {
 public:
  explicit HiprtcCompiler(const Architecture& arch) : arch_(arch) {}

  std::string target() const override {
    std::string text(arch_.name);
    for (const char* flag : flags) text += fmt::format(" {}", flag);
    return text;
  }

  std::string version() const override {
    try {
      return "hipRTC " + to_string(hiprtc().version);
    } catch (const Error&) {
      return "";
    }
  }

  runtime::Binary compile(const runtime::KernelSource& source) const override {
    const Hiprtc& rtc = hiprtc();
    if (rtc.version < arch_.since) {
      fail(ErrorCode::unavailable, "{} cannot compile for {}.\n  Install ROCm {}.{} or later.",
           version(), arch_.name, arch_.since.major, arch_.since.minor);
    }
    const OwnedProgram program = create_program(source);
    const char* const entry = source.entry.c_str();
    if (!source.entry.empty()) check(rtc.hiprtcAddNameExpression(program.get(), entry));
    const hiprtcResult result = compile(program, source.defines);
    std::string log = fetch(program, rtc.hiprtcGetProgramLogSize, rtc.hiprtcGetProgramLog);
    std::erase(log, '\0');
    if (result != HIPRTC_SUCCESS) {
      fail(ErrorCode::compile_failed, "{} cannot compile {} for {} ({}):\n{}", version(),
           source.file_name, arch_.name, rtc.hiprtcGetErrorString(result),
           log.empty() ? "  It gave no log. Check that TMPDIR names a folder that exists." : log);
    }
    runtime::Binary binary = {
        fetch(program, rtc.hiprtcGetCodeSize, rtc.hiprtcGetCode), "", log, {}};
    if (source.entry.empty()) return binary;

    const char* symbol = nullptr;
    check(rtc.hiprtcGetLoweredName(program.get(), entry, &symbol));
    binary.symbol = symbol;
    binary.parameter_sizes = runtime::kernel_parameters(
        runtime::code_object::parameter_sizes(binary.image, binary.symbol), source);
    return binary;
  }

 private:
  hiprtcResult compile(const OwnedProgram& program, const std::vector<std::string>& defines) const {
    std::vector<std::string> options = {fmt::format("--offload-arch={}", arch_.name)};
    for (const std::string& define : defines) options.push_back("-D" + define);
    std::vector<const char*> pointers(flags.begin(), flags.end());
    for (const std::string& option : options) pointers.push_back(option.c_str());
    return hiprtc().hiprtcCompileProgram(program.get(), static_cast<int>(pointers.size()),
                                         pointers.data());
  }

  const Architecture& arch_;
};

}  // namespace

const runtime::Compiler& compiler_for(std::string_view arch) {
  const Architecture* const known = find_architecture(arch);
  if (known == nullptr) {
    std::string names;
    for (const Architecture& other : architectures) names += fmt::format(" {}", other.name);
    fail(ErrorCode::invalid_argument, "architecture: \"{}\" is not supported.\n  Use one of{}.",
         arch, names);
  }
  static Mutex mutex;
  static auto* const compilers = new std::map<std::string_view, HiprtcCompiler>;
  const std::lock_guard lock(mutex);
  return compilers->try_emplace(known->name, *known).first->second;
}

}  // namespace tegula::backends::hip
