#include "ops/program_source.hpp"

#include <regex>
#include <sstream>

#include <fmt/core.h>

namespace tegula::ops {
namespace {

bool is_for_headers(std::string_view define) {
  return define.starts_with("TEGULA_") || define.starts_with("__") || define == "NDEBUG";
}

// A macro such as T or N would otherwise replace the headers' own names.
std::string with_macros(const std::string& text, const std::vector<std::string>& defines) {
  std::string result;
  std::string hide;
  std::string restore;
  for (const std::string& define : defines) {
    const size_t equals = define.find('=');
    const std::string name = define.substr(0, equals);
    // The comment keeps a backslash or an open comment from reaching the next line.
    result += fmt::format("#define {} {} /**/\n", name,
                          equals == std::string::npos ? "1" : define.substr(equals + 1));
    hide += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", name);
    restore += fmt::format("#pragma pop_macro(\"{}\")\n", name);
  }
  result += "#line 1\n";
  static const std::regex include(R"(^\s*#\s*include\s*[<"])");
  static const std::regex branch(R"(^\s*#\s*(else|elif|endif))");
  constexpr size_t directive_bytes = 200;
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const std::string start = line.substr(0, directive_bytes);
    if (std::regex_search(start, include)) {
      result +=
          fmt::format("{}#line {}\n{}\n{}#line {}\n", hide, number, line, restore, number + 1);
    } else if (std::regex_search(start, branch) && !line.ends_with('\\')) {
      // Lines that were added to a skipped branch count too.
      result += fmt::format("{}\n#line {}\n", line, number + 1);
    } else {
      result += line + '\n';
    }
  }
  return result;
}

}  // namespace

runtime::KernelSource prepared(runtime::KernelSource source) {
  std::vector<std::string> own;
  std::erase_if(source.defines, [&](const std::string& define) {
    if (!is_for_headers(define)) own.push_back(define);
    return !is_for_headers(define);
  });
  if (is_tile_kernel(source)) {
    source.defines.emplace_back("TEGULA_TILE_KERNEL");
  } else if (!source.entry.empty()) {
    source.text += fmt::format(
        "\n\n#include <tegula/device/arch/read_only_parameters.hpp>\n#line 1 \"{}\"\n"
        "TEGULA_KEPT_IN_BINARY const auto tegula_read_only_parameters = "
        "tegula::detail::read_only_parameters(static_cast<decltype(&{})>(nullptr));\n",
        runtime::entry_file_name, source.entry);
  }
  if (!own.empty()) source.text = with_macros(source.text, own);
  return source;
}

}  // namespace tegula::ops
