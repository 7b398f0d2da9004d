#include "runtime/ptx.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <sstream>
#include <string>
#include <utility>

namespace tegula::runtime {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr size_t npos = std::string_view::npos;

int number_at(std::string_view text, size_t position) {
  int number = 0;
  text.remove_prefix(std::min(position, text.size()));
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// In "0 bytes stack frame, 8 bytes spill stores", 8 stands before " bytes spill stores".
int number_before(std::string_view line, std::string_view words) {
  const size_t end = line.find(words);
  return end == npos || end == 0 ? 0 : number_at(line, line.find_last_not_of(digits, end - 1) + 1);
}

// Of ".param .u64 .ptr .align 1 name" or ".param .align 64 .b8 name[128]".
int declared_bytes(const std::string& declaration) {
  int bits = 0;
  int count = 1;
  std::istringstream words(declaration);
  for (std::string word; words >> word;) {
    if (word.starts_with('.')) {
      bits = std::max(bits, number_at(word, word.find_first_of(digits)));
    } else if (word.ends_with(']')) {
      count = number_at(word, word.find('[') + 1);
    }
  }
  return bits / 8 * count;
}

// A word of PTX that may be an instruction on global memory.
struct Access {
  std::string_view instruction;
  std::string_view before;  // the word before it
  bool is_in_assembly;
};

// The first that matches, in the kernel or in a function that it calls, or "".
std::string find_global_access(std::string_view ptx, std::string_view symbol,
                               const std::function<bool(const Access&)>& matches) {
  // A body runs from its name to the next brace at the start of a line.
  const auto body_of = [&](std::string_view name) {
    for (size_t at = 0; (at = ptx.find(std::string(name) + "(", at)) != npos; ++at) {
      const size_t open = ptx.find_first_of("{;", at);
      if (open != npos && ptx[open] == '{')
        return ptx.substr(open, ptx.find("\n}\n\n", open) - open);
    }
    return std::string_view();
  };
  std::vector<std::string> functions = {std::string(symbol)};
  for (size_t i = 0; i < functions.size(); ++i) {
    std::istringstream words{std::string(body_of(functions[i]))};
    bool is_in_assembly = false;
    for (std::string word, last, second_last; words >> word;
         second_last = std::exchange(last, word)) {
      if (word == "asm" && last == "inline") is_in_assembly = second_last == "begin";
      if (word.starts_with("_Z") && word.ends_with(',')) {
        word.pop_back();
        if (std::ranges::count(functions, word) == 0) functions.push_back(word);
      }
      const auto has = [&](const char* part) { return word.find(part) != npos; };
      if (has(".shared") || has(".local") || has(".param") || has(".const")) continue;
      if (matches({word, last, is_in_assembly})) return word;
    }
  }
  return "";
}

}  // namespace

std::optional<std::vector<int>> parameter_sizes(std::string_view ptx, std::string_view symbol) {
  const std::string opening = ".entry " + std::string(symbol) + "(";
  const size_t start = ptx.find(opening);
  if (start == npos) return std::nullopt;
  ptx.remove_prefix(start + opening.size());
  std::istringstream list{std::string(ptx.substr(0, ptx.find(')')))};
  std::vector<int> sizes;
  for (std::string declaration; std::getline(list, declaration, ',');) {
    if (declaration.find(".param") != npos) sizes.push_back(declared_bytes(declaration));
  }
  return sizes;
}

std::string find_plain_write(std::string_view ptx, std::string_view symbol) {
  // Without it, a store that names no space cannot be to a thread's own variables.
  const bool has_stack = ptx.find("__local_depot") != npos;
  return find_global_access(ptx, symbol, [&](const Access& access) {
    const std::string_view name = access.instruction;
    // arch/atomics.hpp marks the tile language's own, which one thread issues for each element.
    if (name.starts_with("atom.") || name.starts_with("red.")) return access.before != "/*once*/";
    return name.starts_with("st.") && !access.is_in_assembly &&
           (name.find(".global") != npos || !has_stack);
  });
}

bool has_plain_read(std::string_view ptx, std::string_view symbol) {
  // The library's own loads carry a cache policy, or are atomic.
  const auto is_plain = [](const Access& access) {
    const std::string_view name = access.instruction;
    return (name.starts_with("ld.") || name.starts_with("ldu.")) &&
           name.find(".L2::cache_hint") == npos && access.before != "/*once*/";
  };
  return !find_global_access(ptx, symbol, is_plain).empty();
}

std::vector<KernelResources> kernel_resources(std::string_view log) {
  constexpr std::string_view opening = "Compiling entry function '";
  std::vector<KernelResources> kernels;
  std::vector<std::string> warnings;
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    if (line.find("(C75") != npos) {
      warnings.push_back(line);
    } else if (const size_t start = line.find(opening); start != npos) {
      const std::string rest = line.substr(start + opening.size());
      kernels.push_back({.symbol = rest.substr(0, rest.find('\''))});
    } else if (!kernels.empty()) {
      // The functions that a kernel calls are reported after it, and count as its own.
      KernelResources& kernel = kernels.back();
      kernel.registers += number_before(line, " registers");
      kernel.static_shared_bytes += number_before(line, " bytes smem");
      kernel.stack_bytes += number_before(line, " bytes stack frame");
      kernel.spill_bytes += number_before(line, " bytes spill stores");
    }
  }
  // Warnings come before the reports, and most name their kernel.
  for (KernelResources& kernel : kernels) {
    for (const std::string& warning : warnings) {
      const auto is_named = [&](const KernelResources& candidate) {
        return warning.find('\'' + candidate.symbol + '\'') != npos;
      };
      if (is_named(kernel) || std::ranges::none_of(kernels, is_named)) {
        kernel.warnings.push_back(warning);
      }
    }
  }
  return kernels;
}

}  // namespace tegula::runtime
