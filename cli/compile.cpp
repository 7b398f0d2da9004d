#include <cxxabi.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>

#include <tegula/program.hpp>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "output.hpp"
#include "runtime/compiler.hpp"

namespace tegula::cli {
namespace {

// The C++ name, or the symbol itself for an extern "C" kernel.
std::string name_of(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

void print(const KernelResources& kernel, const std::string& entry) {
  // A tile kernel's own name runs to thousands of characters.
  const bool is_of_tiles = kernel.symbol.starts_with("_ZN6tegula4tile5entry");
  const std::string name = is_of_tiles && !entry.empty() ? entry : name_of(kernel.symbol);
  say(name);
  if (name != kernel.symbol) say(fmt::format("  symbol         {}", kernel.symbol));
  say(fmt::format("  registers      {}", kernel.registers));
  say(fmt::format("  shared memory  {} bytes, and what a launch adds", kernel.static_shared_bytes));
  say(fmt::format("  stack          {} bytes", kernel.stack_bytes));
  say(fmt::format("  spills         {} bytes", kernel.spill_bytes));
  for (const std::string& mma : kernel.mmas) say("  mma            " + mma);
  for (const std::string& warning : kernel.warnings) say("  warning        " + warning);
}

// A file is replaced whole or not at all. A device or a pipe must not be replaced.
void write_output(const std::filesystem::path& path, const std::string& bytes) {
  std::error_code ignored;
  if (!std::filesystem::is_other(path, ignored)) {
    write_file_atomically(std::filesystem::weakly_canonical(path), bytes);
  } else if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    fail(ErrorCode::io, "cannot write \"{}\".", path.string());
  }
}

// A pipe cannot be read again.
bool has_only_tile_functions(const std::string& file) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return false;
  const std::string text = read_file(file, SIZE_MAX);
  const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
  return has("tegula/tile.hpp") && !has("__global__") && !has("TEGULA_KERNEL");
}

// A tile function is no kernel until tile::entry has made it one.
std::string entry_of(const CompileFlags& flags) {
  const bool is_function = !flags.entry.empty() && !flags.entry.starts_with(runtime::tile_entry) &&
                           has_only_tile_functions(flags.file);
  return is_function ? fmt::format("{}&{}>", runtime::tile_entry, flags.entry) : flags.entry;
}

}  // namespace

int run_compile(const CompileFlags& flags) {
  if (std::error_code ignored; std::filesystem::equivalent(flags.output, flags.file, ignored)) {
    fail(ErrorCode::invalid_argument, "--output is the source {}; choose another name.",
         flags.file);
  }
  const Program program = Program::from_file(flags.file, flags.defines);
  const CompiledProgram compiled = program.compile(flags.arch, entry_of(flags));
  // The compiler's own warnings come before the assembler's report.
  const std::string warnings = compiled.log.substr(0, compiled.log.find("ptxas"));
  if (warnings.find("warning") != std::string::npos) note(warnings);
  for (const KernelResources& kernel : compiled.kernels) print(kernel, flags.entry);
  if (compiled.kernels.empty()) {
    say(
        fmt::format("{} compiles, and has no kernel. For a template or a tile function, give "
                    "--entry \"NAME<...>\".",
                    flags.file));
  }
  if (!flags.output.empty()) write_output(flags.output, compiled.image);
  return exit_fine;
}

}  // namespace tegula::cli
