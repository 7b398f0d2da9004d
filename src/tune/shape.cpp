#include "tune/shape.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/fail.hpp"

namespace tegula::tuning {
namespace {

struct TypeSpellings {
  DataType type;
  std::array<std::string_view, 4> others;
};

constexpr std::array type_spellings = {
    TypeSpellings{DataType::f16, {"fp16", "float16", "half"}},
    TypeSpellings{DataType::bf16, {"bfloat16"}},
    TypeSpellings{DataType::f32, {"fp32", "float32", "float", "single"}},
    TypeSpellings{DataType::f64, {"fp64", "float64", "double"}},
    TypeSpellings{DataType::e4m3, {"fp8e4m3", "float8e4m3", "float8e4m3fn"}},
    TypeSpellings{DataType::e5m2, {"fp8e5m2", "float8e5m2"}},
    TypeSpellings{DataType::i8, {"int8", "s8"}},
    TypeSpellings{DataType::i32, {"int32", "s32"}},
};

Matrix packed(DataType type, Layout layout, int64_t batch, int64_t rows, int64_t columns) {
  const bool by_rows = layout == Layout::row;
  return {nullptr, type,          rows, columns, by_rows ? columns : 1, by_rows ? 1 : rows,
          batch,   rows * columns};
}

[[noreturn]] void refuse(std::string_view what, std::string_view text, std::string_view fix) {
  constexpr size_t longest_quote = 200;
  fail(ErrorCode::invalid_argument, "{} is \"{}{}\"; {}.", what, text.substr(0, longest_quote),
       text.size() > longest_quote ? "..." : "", fix);
}

double multiply_adds_per_second(const Shape& shape, const plan::DeviceDescription& device) {
  if (size_of(shape.input) >= 4 && !shape.tf32) {
    return plan::wide_multiply_adds_per_sm_cycle * device.sm_count * device.clock_rate;
  }
  // Tensor cores take the same number of bytes a cycle of every other type.
  return plan::peak_multiply_adds(device) * size_of(DataType::f16) / size_of(shape.input);
}

}  // namespace

std::string simplified(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) result += static_cast<char>(std::tolower(c));
  }
  return result;
}

int64_t parse_count(std::string_view what, std::string_view text, int64_t least) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  // Spreadsheets write 4096.0, but 4.000 may be four or four thousand.
  const std::string_view rest(end, text.end());
  const bool is_whole =
      rest.empty() || rest == ".0" || rest == ",0" || rest == ".00" || rest == ",00";
  if (error != std::errc() || !is_whole || value < least || value > largest_extent) {
    refuse(
        what, text,
        fmt::format("write a whole number from {} to {}, in digits alone", least, largest_extent));
  }
  return value;
}

Layout parse_layout(std::string_view what, std::string_view text) {
  const std::string word = simplified(text);
  if (word == "row" || word == "rowmajor") return Layout::row;
  if (word == "col" || word == "column" || word == "colmajor" || word == "columnmajor") {
    return Layout::col;
  }
  refuse(what, text, "it is a layout: use row or col");
}

DataType parse_type(std::string_view what, std::string_view text) {
  if (constexpr std::string_view module = "torch."; text.starts_with(module)) {
    text.remove_prefix(module.size());
  }
  const std::string word = simplified(text);
  for (const auto& [type, others] : type_spellings) {
    if (word == to_string(type) || (!word.empty() && std::ranges::count(others, word) > 0)) {
      return type;
    }
  }
  refuse(what, text, "use f16, bf16, f32, f64, e4m3, e5m2, i8 or i32, or tf32 for inputs");
}

void set_input_type(Shape& shape, std::string_view what, std::string_view text) {
  shape.tf32 = simplified(text) == "tf32";
  shape.input = shape.tf32 ? DataType::f32 : parse_type(what, text);
  shape.output = shape.input;
  if (size_of(shape.input) == 1) {
    shape.output = shape.input == DataType::i8 ? DataType::i32 : DataType::bf16;
  }
}

plan::Config parse_config(std::string_view what, std::string_view text) {
  if (const auto config = plan::parse_config(text)) return *config;
  refuse(what, text, "copy one from `tegula explain --all`");
}

bool is_same_product(Shape first, const Shape& second) {
  first.family = second.family;
  first.name = second.name;
  first.config = second.config;
  return first == second;
}

void check_size(const Shape& shape) {
  const int64_t largest = std::max({shape.m * shape.k, shape.k * shape.n, shape.m * shape.n});
  if (largest > most_operand_elements / std::max<int64_t>(shape.batch, 1)) {
    fail(ErrorCode::invalid_argument, "{} is too large; an operand may have 2^40 elements.",
         to_string(shape));
  }
}

std::string_view to_string(Layout layout) { return layout == Layout::row ? "row" : "col"; }

std::string_view input_name(const Shape& shape) {
  return shape.tf32 ? "tf32" : to_string(shape.input);
}

std::string to_string(const Shape& shape) {
  return fmt::format("{}{}x{}x{} {} {} {}", shape.batch == 1 ? "" : fmt::format("{}x", shape.batch),
                     shape.m, shape.n, shape.k, input_name(shape), to_string(shape.a),
                     to_string(shape.b));
}

GemmArgs model_of(const Shape& shape) {
  return {.a = packed(shape.input, shape.a, shape.batch, shape.m, shape.k),
          .b = packed(shape.input, shape.b, shape.batch, shape.k, shape.n),
          .d = packed(shape.output, Layout::row, shape.batch, shape.m, shape.n),
          .options = {.max_sms = shape.max_sms,
                      .precision = shape.tf32 ? Precision::tf32 : Precision::full}};
}

double floor_seconds(const Shape& shape, const plan::DeviceDescription& device) {
  if (device.memory_bandwidth <= 0 || device.clock_rate <= 0) return 0;
  const auto outputs = static_cast<double>(shape.batch * shape.m * shape.n);
  const auto inputs = static_cast<double>(shape.batch * (shape.m + shape.n) * shape.k);
  const double bytes = inputs * size_of(shape.input) + outputs * size_of(shape.output);
  return std::max(outputs * static_cast<double>(shape.k) / multiply_adds_per_second(shape, device),
                  bytes / device.memory_bandwidth);
}

}  // namespace tegula::tuning
