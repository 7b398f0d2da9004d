#include "ops/program/source.hpp"

#include <map>
#include <regex>
#include <sstream>

#include <fmt/core.h>

namespace tegula::ops {
namespace {

bool is_for_headers(std::string_view define) {
  return define.starts_with("TEGULA_") || define.starts_with("__") || define == "NDEBUG";
}

// The word after the line's #, and the next one. Both are empty for any other line.
std::pair<std::string, std::string> directive_of(const std::string& line) {
  static const std::regex pattern(R"(^\s*#\s*(\w+)\s*(\w*))");
  // The library's matcher recurses, so it gets only the start of a long line.
  const std::string start = line.substr(0, 200);
  std::smatch words;
  std::regex_search(start, words, pattern);
  return {words.str(1), words.str(2)};
}

// A macro such as T or N would otherwise replace the headers' own names. NVRTC has no push_macro,
// so each is defined again after every include.
std::string with_macros(const std::string& text, const std::vector<std::string>& defines) {
  std::map<std::string, std::string> values;
  for (const std::string& define : defines) {
    const size_t equals = define.find('=');
    values[define.substr(0, equals)] =
        equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  std::string result;
  const auto define_all = [&] {
    // The comment keeps a backslash or an open comment from reaching the next line.
    for (const auto& [name, value] : values)
      result += fmt::format("#define {} {} /**/\n", name, value);
  };
  define_all();
  result += "#line 1\n";
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const auto [directive, operand] = directive_of(line);
    if (directive == "undef") values.erase(operand);  // it is the source's own from here on
    if (directive == "include") {
      for (const auto& [name, value] : values) result += fmt::format("#undef {}\n", name);
      result += fmt::format("#line {}\n{}\n", number, line);
      define_all();
    } else {
      result += line + '\n';
    }
    // Lines that were added to a branch count even if it is skipped.
    const bool ends_branch = directive == "else" || directive == "elif" || directive == "endif";
    if (directive == "include" || (ends_branch && !line.ends_with('\\')))
      result += fmt::format("#line {}\n", number + 1);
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
    // With ::, a kernel named add or matmul hides the language's function of that name.
    static const std::regex unqualified(R"(<\s*&\s*(?=\w))");
    source.entry = std::regex_replace(source.entry, unqualified,
                                      "<&::", std::regex_constants::format_first_only);
  } else if (!source.entry.empty()) {
    source.text += fmt::format(
        "\n\n#include <tegula/device/arch/parameter_facts.hpp>\n#line 1 \"{}\"\n"
        "TEGULA_KEPT_IN_BINARY const auto tegula_parameter_facts = "
        "tegula::detail::parameter_facts(static_cast<decltype(&{})>(nullptr));\n",
        runtime::entry_file_name, source.entry);
  }
  if (!own.empty()) source.text = with_macros(source.text, own);
  return source;
}

}  // namespace tegula::ops
