#include "backends/emulator/host_compiler.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <sstream>

#include "backends/emulator/module.hpp"
#include "backends/emulator/process.hpp"
#include "backends/emulator/translation_unit.hpp"
#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/fork.hpp"
#include "runtime/embedded_headers.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr size_t largest_image_bytes = size_t{1} << 28;

std::string compiler_program() {
  const std::string_view name = environment("TEGULA_CXX");
  return std::string(name.empty() ? "c++" : name);
}

// Borrows the sanitizer's instrumentation, unless the user wants a sanitizer: see entry.hpp.
void watch_stores(std::vector<std::string>& command, std::string_view version) {
  const auto is_sanitizer = [](std::string_view flag) { return flag.starts_with("-fsanitize"); };
  if (std::ranges::any_of(command, is_sanitizer)) return;
  command.insert(command.end(), {"-DTEGULA_WATCHES_STORES", "-fsanitize=kernel-address"});
  const bool is_clang = version.find("clang") != std::string_view::npos;
  for (const std::string setting :
       {"instrumentation-with-call-threshold", "instrument-reads", "stack", "globals"}) {
    command.insert(command.end(), {is_clang ? "-mllvm" : "--param",
                                   (is_clang ? "-asan-" : "asan-") + setting + "=0"});
  }
}

}  // namespace

std::vector<std::string> user_flags() {
  std::istringstream words(std::string(environment("TEGULA_EMULATOR_FLAGS")));
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<std::string> HostCompiler::flags() const {
  std::vector<std::string> flags = {
      fmt::format("-DTEGULA_EMULATED={}", sm_), "-std=c++20", "-O1",
      // Arithmetic and type punning behave as on a GPU.
      "-ffp-contract=off", "-fno-strict-aliasing",
      // A report walks the stack for source lines, then unwinds it without running destructors.
      // addr2line 2.40 mistakes the file names of DWARF 5.
      "-gdwarf-4", "-g1", "-fno-optimize-sibling-calls", "-fasynchronous-unwind-tables",
      "-fno-exceptions",
      // As under NVRTC, there is no standard library.
      "-nostdinc", "-nodefaultlibs", "-fno-rtti", "-fno-threadsafe-statics",
      // Kernels of the same name stay apart in one process.
      "-shared", "-fPIC", "-fvisibility=hidden", "-pipe", "-Wno-psabi"};
  if (amd_macro_ != nullptr) flags.push_back(fmt::format("-D{}", amd_macro_));
  const std::vector<std::string> extra = user_flags();
  // A sanitizer's functions stay undefined until the kernel is loaded.
  if (extra.empty()) flags.emplace_back("-Wl,--no-undefined");
  flags.insert(flags.end(), extra.begin(), extra.end());
  return flags;
}

std::string HostCompiler::target() const {
  utsname host{};
  uname(&host);
  std::string text = fmt::format("emulated on {}", static_cast<const char*>(host.machine));
  for (const std::string& flag : flags()) text += ' ' + flag;
  return text;
}

std::string HostCompiler::version() const {
  static Mutex mutex;
  static std::map<std::string, std::string> versions;
  const std::scoped_lock lock(mutex);
  const std::string program = compiler_program();
  std::string& version = versions[program];
  if (version.empty()) {
    const ProcessResult result = run_process({program, "--version"});
    if (result.succeeded) version = result.output.substr(0, result.output.find('\n'));
  }
  return version;
}

runtime::Binary HostCompiler::compile(const runtime::KernelSource& source) const {
  const TemporaryDirectory directory;
  const std::string root = directory.path();
  for (const auto& header : runtime::embedded_headers()) directory.write(header.name, header.text);

  std::vector<std::string> command = flags();
  command.insert(command.begin(), compiler_program());
  if (is_tile_kernel(source)) watch_stores(command, version());
  for (const std::string& define : source.defines) command.push_back("-D" + define);
  command.insert(command.end(),
                 {"-I" + root,
                  // Reports name files as the source does, wherever it was compiled.
                  "-ffile-prefix-map=/proc/self/cwd=.", "-ffile-prefix-map=" + root + "/=",
                  directory.write("kernel.cpp", translation_unit(source)), "-o",
                  root + "/kernel.so", "-lm", "-lc", "-lgcc"});
  ProcessResult result = run_process(command, "PWD=/proc/self/cwd");
  if (!result.started) {
    fail(ErrorCode::unavailable,
         "emulator: cannot start the compiler \"{}\": {}.\n"
         "  Install g++ or clang++, or name one in TEGULA_CXX.",
         command[0], result.output);
  }
  std::string& log = result.output;
  for (size_t at = 0; (at = log.find(root + '/', at)) != std::string::npos;) {
    log.erase(at, root.size() + 1);
  }
  if (!result.succeeded) {
    fail(ErrorCode::compile_failed, "{} did not compile for the emulator:\n{}", source.file_name,
         log);
  }

  std::string image = read_file(root + "/kernel.so", largest_image_bytes);
  const Module module(image);
  const int* sizes = module.exports().parameter_sizes;
  return {.image = std::move(image),
          .symbol = Module::exported_symbol,
          .log = std::move(log),
          .parameter_sizes = {sizes, sizes + module.exports().parameter_count}};
}

}  // namespace tegula::backends::emulator
