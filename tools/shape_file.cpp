#include "tools/shape_file.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "tools/csv.hpp"

namespace tegula::tools {
namespace {

constexpr std::string_view delimiters = ",;\t|";
// Ends the search for a header early in a large file of something else.
constexpr int last_header_line = 1000;

using Record = std::vector<std::string>;

bool is_blank(const std::string& field) { return field.empty(); }

// The column that a heading names, or "".
std::string_view column_named(std::string_view heading) {
  static const std::map<std::string, std::string_view> columns = [] {
    std::map<std::string, std::string_view> names = {
        {"batchsize", "batch"}, {"batchcount", "batch"}, {"type", "dtype"},
        {"datatype", "dtype"},  {"alayout", "a"},        {"layouta", "a"},
        {"blayout", "b"},       {"layoutb", "b"},        {"experts", "groups"}};
    for (const char* name : {"family", "name", "batch", "m", "n", "k", "config"})
      names[name] = name;
    for (const Field& field : shape_fields()) names[simplified(field.name)] = field.name;
    return names;
  }();
  const auto found = columns.find(simplified(heading));
  return found == columns.end() ? "" : found->second;
}

struct Header {
  char delimiter = ',';
  Record headings;
  std::map<std::string_view, size_t> positions;
};

// The header that this line is, if it names m, n and k.
std::optional<Header> parse_header(std::string_view line) {
  if (std::ranges::count(line, '"') % 2 != 0) return std::nullopt;
  for (const char delimiter : delimiters) {
    std::string_view rest = line;
    Header header = {delimiter, take_record(rest, delimiter), {}};
    std::string_view repeated;
    for (size_t i = 0; i < header.headings.size(); ++i) {
      const std::string_view column = column_named(header.headings[i]);
      if (!column.empty() && !header.positions.emplace(column, i).second) repeated = column;
    }
    const auto& found = header.positions;
    if (!found.contains("m") || !found.contains("n") || !found.contains("k")) continue;
    if (repeated.empty()) return header;
    fail(ErrorCode::invalid_argument, "two columns are named {}; remove one.", repeated);
  }
  return std::nullopt;
}

Shape parse_row(const Header& header, const Record& record) {
  const size_t width = header.headings.size();
  const auto last = std::find_if_not(record.rbegin(), record.rend(), is_blank);
  if (const size_t used = record.rend() - last; used > width) {
    fail(ErrorCode::invalid_argument,
         "there are {} fields under {} headings; put quotes round a field that holds a '{}'.", used,
         width, header.delimiter);
  }
  // A column that decides the product may be left out of the file, but not out of one row.
  const auto has = [&](std::string_view column) { return header.positions.contains(column); };
  const auto cell = [&](std::string_view column) {
    const size_t position = has(column) ? header.positions.at(column) : record.size();
    return position < record.size() ? record[position] : "";
  };

  Shape shape = {.family = cell("family"),
                 .name = cell("name"),
                 .m = parse_count("m", cell("m"), 1),
                 .n = parse_count("n", cell("n"), 1),
                 .k = parse_count("k", cell("k"), 1),
                 .config = cell("config")};
  if (has("batch")) shape.batch = parse_count("batch", cell("batch"), 1);
  for (const Field& field : shape_fields()) {
    field.read(shape, field.name, has(field.name) ? cell(field.name) : field.fallback);
  }
  if (!shape.config.empty()) parse_config("config", shape.config);
  check_limits(shape);
  if (shape.name.empty()) shape.name = to_string(shape);
  return shape;
}

// Removes the first line from `text`, and returns it without its ending.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

// A spreadsheet's errors start with # too, and their rows must not vanish.
bool is_comment(std::string_view text) {
  constexpr std::array errors = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                 "#NUM!",   "#REF!", "#VALUE!"};
  return text.starts_with('#') &&
         std::ranges::none_of(errors, [&](const char* error) { return text.starts_with(error); });
}

class Reader {
 public:
  Reader(std::string_view text, std::string_view file_name) : rest_(text), file_name_(file_name) {}

  ShapeFile read() && {
    try {
      while (!rest_.empty() && !header_ && line_ <= last_header_line) advance(&Reader::try_header);
      while (!rest_.empty() && header_) advance(&Reader::take_row);
    } catch (const Error& error) {
      fail(error.code(), "{}, line {}: {}", file_name_, line_, error.what());
    }
    if (!header_) {
      fail(ErrorCode::invalid_argument,
           "{} has no header that names the columns m, n and k.\n  Start it with a line such as "
           "\"m,n,k\" or \"family,name,batch,m,n,k,dtype,a,b\".",
           file_name_);
    }
    if (file_.shapes.empty()) {
      fail(ErrorCode::invalid_argument, "{} has no shapes under its header.", file_name_);
    }
    return std::move(file_);
  }

 private:
  // Counts the lines that the step takes, which a quoted field can make several.
  void advance(void (Reader::*step)()) {
    // Each of several files that were joined may start with one.
    if (rest_.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
    std::string_view taken = rest_;
    (this->*step)();
    for (taken.remove_suffix(rest_.size()); !taken.empty(); take_line(taken)) ++line_;
  }

  void try_header() {
    header_ = parse_header(take_line(rest_));
    if (!header_) return;
    std::string unknown;
    for (const std::string& heading : header_->headings) {
      if (heading.empty() || !column_named(heading).empty()) continue;
      unknown += (unknown.empty() ? "" : ", ") + heading;
    }
    if (!unknown.empty()) warn("ignoring these columns: " + unknown);
  }

  void take_row() {
    if (is_comment(rest_)) return skip_comment(take_line(rest_));
    const Record record = take_record(rest_, header_->delimiter);
    const bool is_one_field = std::all_of(record.begin() + 1, record.end(), is_blank);
    // A spreadsheet puts quotes round a comment that holds the delimiter.
    if (is_one_field && (record[0].empty() || is_comment(record[0]))) return;
    if (record == header_->headings) return;
    if (file_.shapes.size() == most_shapes) {
      fail(ErrorCode::invalid_argument, "a file may hold {} shapes; split it.", most_shapes);
    }
    file_.shapes.push_back(parse_row(*header_, record));
  }

  // It may be a row that was switched off, or one whose name starts with #.
  void skip_comment(std::string_view line) {
    line = line.substr(0, line.find_last_not_of(header_->delimiter) + 1);
    if (std::ranges::count(line, header_->delimiter) >= 2 && !std::exchange(has_warned_, true)) {
      warn("leaving out this and any later row that starts with #; put quotes round such a name");
    }
  }

  void warn(std::string_view text) {
    file_.warnings.push_back(fmt::format("{}, line {}: {}", file_name_, line_, text));
  }

  std::string_view rest_;
  std::string_view file_name_;
  int line_ = 1;
  std::optional<Header> header_;
  bool has_warned_ = false;
  ShapeFile file_;
};

}  // namespace

ShapeFile parse_shapes(std::string_view text, std::string_view file_name) {
  if (text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_argument, "{} is not UTF-8 text; save it as \"CSV UTF-8\".", file_name);
  }
  return Reader(text, file_name).read();
}

ShapeFile read_shapes(const std::filesystem::path& path) {
  return parse_shapes(read_file(path, largest_shape_file), path.string());
}

}  // namespace tegula::tools
