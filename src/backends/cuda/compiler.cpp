// Compiles CUDA C++ to a cubin with NVRTC.
#include <array>
#include <charconv>
#include <map>

#include "backends/cuda/cuda.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "runtime/embedded_headers.hpp"
#include "runtime/mma_notes.hpp"
#include "runtime/ptx.hpp"

namespace tegula::backends::cuda {
namespace {

// The source's folder is not searched: the cache would not notice a change to a header there.
constexpr std::array flags = {"-std=c++20", "-default-device", "--ptxas-options=-v",
                              "-no-source-include"};
constexpr int oldest_sm = 80;
// From this version NVRTC keeps a cache of its own, whose hits lack the report of registers.
constexpr NvrtcVersion first_caching_version = {12, 9};

NvrtcVersion version_needed_for(std::string_view arch) {
  if (arch.starts_with("sm_110") || arch == "sm_88") return {13, 0};
  if (arch.starts_with("sm_103") || arch.starts_with("sm_121") || arch.ends_with('f'))
    return {12, 9};
  // Older ones lack instructions and builtins that the device headers use.
  return {12, 8};
}

class NvrtcProgram {
 public:
  NvrtcProgram(const Nvrtc& api, const runtime::KernelSource& source) : api_(api) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const runtime::EmbeddedHeader& header : runtime::embedded_headers()) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    check(api_.nvrtcCreateProgram(&program_, source.text.c_str(), source.file_name.c_str(),
                                  static_cast<int>(names.size()), texts.data(), names.data()));
  }

  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;

  ~NvrtcProgram() { api_.nvrtcDestroyProgram(&program_); }

  void instantiate(const std::string& entry) {
    check(api_.nvrtcAddNameExpression(program_, entry.c_str()));
  }

  nvrtcResult compile(const std::vector<std::string>& options) {
    std::vector<const char*> pointers;
    pointers.reserve(options.size());
    for (const std::string& option : options) pointers.push_back(option.c_str());
    return api_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  std::string symbol_of(const std::string& entry) const {
    const char* symbol = nullptr;
    check(api_.nvrtcGetLoweredName(program_, entry.c_str(), &symbol));
    return symbol;
  }

  std::string cubin() const { return fetch(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN); }

  std::string ptx() const { return fetch(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX); }

  std::string log() const {
    std::string text = fetch(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
    std::erase(text, '\0');
    return text;
  }

 private:
  void check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::compile_failed,
         "NVRTC failed with {}.", api_.nvrtcGetErrorString(result));
  }

  std::string fetch(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                    nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    check(get_size(program_, &size));
    std::string bytes(size, '\0');
    check(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& api_;
  nvrtcProgram program_ = nullptr;
};

class NvrtcCompiler final : public runtime::Compiler {
 public:
  explicit NvrtcCompiler(std::string_view arch) : arch_(arch) {}

  std::string target() const override {
    std::string text = arch_;
    for (const char* flag : flags) text += fmt::format(" {}", flag);
    return text;
  }

  std::string version() const override { return nvrtc_version(needed_); }

  runtime::Binary compile(const runtime::KernelSource& source) const override {
    const Nvrtc& api = nvrtc(needed_);
    NvrtcProgram program(api, source);
    if (!source.entry.empty()) program.instantiate(source.entry);
    const nvrtcResult result = program.compile(options(api, source));
    if (result != NVRTC_SUCCESS) {
      fail(ErrorCode::compile_failed, "{} cannot compile {} for {} ({}):\n{}{}", version(),
           source.file_name, arch_, api.nvrtcGetErrorString(result), advice(api, result),
           program.log());
    }
    runtime::Binary binary = {program.cubin(), "", program.log(), {}};
    if (source.entry.empty()) return binary;

    binary.symbol = program.symbol_of(source.entry);
    const std::string ptx = program.ptx();
    binary.parameter_sizes =
        runtime::kernel_parameters(runtime::parameter_sizes(ptx, binary.symbol), source);
    if (!is_tile_kernel(source)) return binary;

    const std::string write = runtime::find_plain_write(ptx, binary.symbol);
    if (!write.empty()) {
      fail(ErrorCode::compile_failed, "{}: {} The instruction is {}; the emulator names its line.",
           source.file_name, runtime::scalar_write_rule, write);
    }
    binary.log += runtime::mma_notes(ptx, binary.symbol);
    return binary;
  }

 private:
  std::string advice(const Nvrtc& api, nvrtcResult result) const {
    constexpr const char* how =
        "Install it, as with `pip install -U nvidia-cuda-nvrtc`, and if it is still not found name "
        "it in TEGULA_NVRTC.";
    if (api.version() < needed_) {
      return fmt::format("  For {}, Tegula needs NVRTC {}.{} or later. {}\n", arch_, needed_.first,
                         needed_.second, how);
    }
    if (result != NVRTC_ERROR_INVALID_OPTION) return "";
    return fmt::format("  If {} is newer than this NVRTC, it needs the newest. {}\n", arch_, how);
  }

  std::vector<std::string> options(const Nvrtc& api, const runtime::KernelSource& source) const {
    std::vector<std::string> all(flags.begin(), flags.end());
    all.push_back("-arch=" + arch_);
    // By default NVRTC lifts the whole process's limit while it runs, and a child would inherit
    // that.
    all.emplace_back("-modify-stack-limit=false");
    if (api.version() >= first_caching_version) all.emplace_back("-no-cache");
    for (const std::string& define : source.defines) all.push_back("-D" + define);
    return all;
  }

  std::string arch_;
  NvrtcVersion needed_ = version_needed_for(arch_);
};

bool is_supported(std::string_view arch) {
  if (!arch.starts_with("sm_")) return false;
  arch.remove_prefix(3);
  if (arch.ends_with('a') || arch.ends_with('f')) arch.remove_suffix(1);
  int sm = 0;
  return std::from_chars(arch.begin(), arch.end(), sm).ptr == arch.end() && sm >= oldest_sm;
}

}  // namespace

const runtime::Compiler& compiler_for(std::string_view arch) {
  if (arch == "sm_90") arch = "sm_90a";
  if (!is_supported(arch)) {
    fail(ErrorCode::invalid_argument,
         "architecture: \"{}\" is not supported.\n  Use sm_{} or later, such as sm_89 or sm_90a.",
         arch, oldest_sm);
  }
  static Mutex mutex;
  static auto* const compilers = new std::map<std::string, NvrtcCompiler>;
  const std::lock_guard lock(mutex);
  return compilers->try_emplace(std::string(arch), arch).first->second;
}

}  // namespace tegula::backends::cuda
