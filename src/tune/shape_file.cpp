#include "tune/shape_file.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <optional>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "tune/csv.hpp"

namespace tegula::tuning {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view delimiters = ",;\t|";

using Record = std::vector<std::string>;

// The column that a heading names, or "".
std::string_view column_named(std::string_view heading) {
  static const std::map<std::string, std::string_view> columns = {{"family", "family"},
                                                                  {"name", "name"},
                                                                  {"batch", "batch"},
                                                                  {"batchsize", "batch"},
                                                                  {"batchcount", "batch"},
                                                                  {"m", "m"},
                                                                  {"n", "n"},
                                                                  {"k", "k"},
                                                                  {"dtype", "dtype"},
                                                                  {"type", "dtype"},
                                                                  {"datatype", "dtype"},
                                                                  {"outdtype", "out_dtype"},
                                                                  {"a", "a"},
                                                                  {"alayout", "a"},
                                                                  {"layouta", "a"},
                                                                  {"b", "b"},
                                                                  {"blayout", "b"},
                                                                  {"layoutb", "b"},
                                                                  {"maxsms", "max_sms"},
                                                                  {"config", "config"}};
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

int64_t parse_count(std::string_view column, std::string_view text, int64_t least) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  // Spreadsheets write 4096.0, but 4.000 may be four or four thousand.
  const std::string_view rest(end, text.end());
  const bool is_whole =
      rest.empty() || rest == ".0" || rest == ",0" || rest == ".00" || rest == ",00";
  if (error != std::errc() || !is_whole || value < least || value > largest_extent) {
    fail(ErrorCode::invalid_argument,
         "{} is \"{}\"; write a whole number from {} to {}, in digits alone.", column, text, least,
         largest_extent);
  }
  return value;
}

Shape parse_row(const Header& header, const Record& record) {
  const size_t width = header.headings.size();
  const auto last =
      std::find_if(record.rbegin(), record.rend(), [](auto& f) { return !f.empty(); });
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
  if (has("dtype")) set_input_type(shape, "dtype", cell("dtype"));
  if (has("a")) shape.a = parse_layout("a", cell("a"));
  if (has("b")) shape.b = parse_layout("b", cell("b"));
  if (!cell("out_dtype").empty()) shape.output = parse_type("out_dtype", cell("out_dtype"));
  if (!cell("max_sms").empty()) {
    shape.max_sms = static_cast<int>(parse_count("max_sms", cell("max_sms"), 0));
  }
  if (!shape.config.empty()) parse_config("config", shape.config);
  check_size(shape);
  if (shape.name.empty()) shape.name = to_string(shape);
  return shape;
}

bool is_blank_or_comment(const Record& record) {
  const bool is_blank = std::ranges::all_of(record, &std::string::empty);
  return is_blank || (record[0].starts_with('#') && std::all_of(record.begin() + 1, record.end(),
                                                                std::mem_fn(&std::string::empty)));
}

int line_number(std::string_view before) {
  return 1 + static_cast<int>(
                 std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r')));
}

}  // namespace

ShapeFile parse_shapes(std::string_view text, std::string_view file_name) {
  if (text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_argument, "{} is not UTF-8 text; save it as \"CSV UTF-8\".", file_name);
  }
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());

  ShapeFile file;
  std::optional<Header> header;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view before = text.substr(0, text.size() - rest.size());
    try {
      if (!header) {
        const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
        header = parse_header(line);
        rest.remove_prefix(std::min(line.size() + 1, rest.size()));
        continue;
      }
      const Record record = take_record(rest, header->delimiter);
      if (is_blank_or_comment(record) || record == header->headings) continue;
      if (file.shapes.size() == most_shapes) {
        fail(ErrorCode::invalid_argument, "a file may hold {} shapes; split it.", most_shapes);
      }
      file.shapes.push_back(parse_row(*header, record));
    } catch (const Error& error) {
      fail(error.code(), "{}, line {}: {}", file_name, line_number(before), error.what());
    }
  }
  if (!header) {
    fail(ErrorCode::invalid_argument,
         "{} has no header that names the columns m, n and k.\n  Start it with a line such as "
         "\"m,n,k\" or \"family,name,batch,m,n,k,dtype,a,b\".",
         file_name);
  }
  if (file.shapes.empty()) {
    fail(ErrorCode::invalid_argument, "{} has no shapes under its header.", file_name);
  }
  for (const std::string& heading : header->headings) {
    if (!heading.empty() && column_named(heading).empty()) file.ignored_columns.push_back(heading);
  }
  return file;
}

ShapeFile read_shapes(const std::filesystem::path& path) {
  return parse_shapes(read_file(path, largest_shape_file), path.string());
}

}  // namespace tegula::tuning
