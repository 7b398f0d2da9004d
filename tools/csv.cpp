#include "tools/csv.hpp"

#include "base/fail.hpp"

namespace tegula::tools {
namespace {

// The width of a spreadsheet.
constexpr size_t most_fields = 16384;

bool skip(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

std::string trimmed(const std::string& text) {
  constexpr std::string_view spaces = " \t\r\n";
  const size_t first = text.find_first_not_of(spaces);
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

std::string take_until(std::string_view& text, std::string_view stops) {
  std::string taken(text.substr(0, text.find_first_of(stops)));
  text.remove_prefix(taken.size());
  return taken;
}

std::string take_field(std::string_view& text, char delimiter) {
  std::string field;
  while (skip(text, ' ')) {
  }
  for (bool is_first = true; skip(text, '"'); is_first = false) {
    field += (is_first ? "" : "\"") + take_until(text, "\"");
    if (!skip(text, '"')) fail(ErrorCode::invalid_argument, "a quote is never closed.");
  }
  return trimmed(field + take_until(text, std::string{delimiter, '\r', '\n'}));
}

}  // namespace

std::vector<std::string> take_record(std::string_view& text, char delimiter) {
  std::vector<std::string> fields = {take_field(text, delimiter)};
  while (skip(text, delimiter)) {
    if (fields.size() == most_fields) {
      fail(ErrorCode::invalid_argument, "there are more than {} fields.", most_fields);
    }
    fields.push_back(take_field(text, delimiter));
  }
  skip(text, '\r');
  skip(text, '\n');
  return fields;
}

std::string text_field(std::string_view text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",;#\"\t\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

}  // namespace tegula::tools
