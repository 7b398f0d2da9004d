#include "backends/emulator/translation_unit.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr std::string_view spaces = " \t\r\n";
constexpr size_t nowhere = std::string::npos;

// No macro can give `extern __shared__ T name[];` a meaning, so it becomes
// `T (&name)[] = TEGULA_DYNAMIC_SHARED(name);`.
std::string bind_dynamic_shared_arrays(std::string text) {
  constexpr std::string_view extern_word = "extern";
  constexpr std::string_view shared_word = "__shared__";
  for (size_t start = 0; (start = text.find(extern_word, start)) != nowhere; ++start) {
    const size_t shared = text.find_first_not_of(spaces, start + extern_word.size());
    if (shared == nowhere || text.compare(shared, shared_word.size(), shared_word) != 0) continue;
    const size_t end = text.find_first_of(";\n", shared);
    const size_t bracket = text.find('[', shared);
    if (end == nowhere || text[end] != ';' || bracket > end) continue;

    const size_t name_end = text.find_last_not_of(spaces, bracket - 1) + 1;
    const size_t name_start = text.find_last_of(" \t*)>", name_end - 1) + 1;
    if (name_start <= shared) continue;
    const std::string name = text.substr(name_start, name_end - name_start);
    text.insert(end, fmt::format(" = TEGULA_DYNAMIC_SHARED({})", name));
    text.replace(name_start, name.size(), fmt::format("(&{})", name));
    text.erase(shared, shared_word.size());
    text.erase(start, extern_word.size());
  }
  return text;
}

}  // namespace

std::string translation_unit(const runtime::KernelSource& source) {
  return fmt::format(
      "#include <tegula/device/arch/emulated/cuda_dialect.hpp>\n"
      "#include <tegula/device/arch/emulated/entry.hpp>\n"
      "#line 1 {}\n{}\n\n"
      "#line 1 \"{}\"\nTEGULA_EXPORT_KERNEL({})\n",
      string_literal(source.file_name), bind_dynamic_shared_arrays(source.text),
      runtime::entry_file_name, source.entry);
}

}  // namespace tegula::backends::emulator
