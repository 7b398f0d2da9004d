#include "runtime/tile_misuse.hpp"

#include <algorithm>
#include <sstream>
#include <vector>

#include <fmt/format.h>

namespace tegula::runtime {
namespace {

constexpr size_t npos = std::string_view::npos;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != npos; }

bool is_error(std::string_view line) { return contains(line, ": error"); }

// GCC writes `static assertion failed: TEXT`, NVRTC `static assertion failed with "TEXT"`, and
// clang `static assertion failed due to requirement '...': TEXT`. For any other error this is
// empty.
std::string_view assertion_in(std::string_view line) {
  constexpr std::string_view failed = "static assertion failed";
  const size_t start = line.find(failed);
  if (start == npos || !contains(line.substr(0, start), "tegula/device/")) return "";
  line.remove_prefix(start + failed.size());
  for (const std::string_view lead : {"': ", " with \"", ": "}) {
    const size_t at = line.find(lead);
    if (at == npos) continue;
    line.remove_prefix(at + lead.size());
    return line.substr(0, line.find_last_not_of('"') + 1);
  }
  return "";
}

// The number of the line of `file` at which this line of the log has a template instantiated.
std::string_view caller_in(std::string_view line, std::string_view file) {
  if (line.ends_with(fmt::format(" of {}", file)) && contains(line, " at line ")) {
    line.remove_prefix(line.rfind(" at line ") + std::string_view(" at line ").size());
  } else if (const size_t at = line.find(fmt::format("{}:", file));
             at != npos && (contains(line, "required from") || contains(line, "requested here"))) {
    line.remove_prefix(at + file.size() + 1);
  } else {
    return "";
  }
  return line.substr(0, line.find_first_not_of("0123456789"));
}

// The shapes in the template arguments of a function.
std::vector<std::string> shapes_in(std::string_view function) {
  if (contains(function, "[with ")) function.remove_prefix(function.find("[with "));
  std::vector<std::string> shapes;
  for (size_t at = 0; (at = function.find("shape<")) != npos;) {
    function.remove_prefix(at);
    const std::string_view shape = function.substr(0, function.find('>') + 1);
    shapes.emplace_back(shape);
    function.remove_prefix(std::max<size_t>(shape.size(), 1));
  }
  return shapes;
}

}  // namespace

std::optional<std::string> summarize_tile_misuse(std::string_view log, std::string_view file) {
  std::vector<std::string> lines;
  std::istringstream stream{std::string(log)};
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  const auto error = std::ranges::find_if(lines, is_error);
  if (error == lines.end() || assertion_in(*error).empty()) return std::nullopt;

  // All list the instantiations from the innermost. GCC does so before the error, with each
  // function on the line before its caller's.
  const auto starts_list = [](std::string_view line) {
    return contains(line, "In instantiation of");
  };
  const auto gcc_list = std::find_if(std::make_reverse_iterator(error), lines.rend(), starts_list);
  const bool is_gcc = gcc_list != lines.rend();
  const auto first = is_gcc ? gcc_list.base() : error + 1;
  const auto end = std::find_if(first, lines.end(), is_error);
  const auto caller = std::find_if(
      first, end, [&](std::string_view line) { return !caller_in(line, file).empty(); });
  if (caller == end) return std::nullopt;

  std::string summary =
      fmt::format("{}:{}: {}", file, caller_in(*caller, file), assertion_in(*error));
  const std::vector<std::string> shapes = shapes_in(is_gcc ? caller[-1] : *caller);
  if (!shapes.empty()) summary += fmt::format("\n  Given: {}.", fmt::join(shapes, ", "));
  return summary;
}

}  // namespace tegula::runtime
