#include "tools/shape_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/fail.hpp"

namespace tegula::tools {
namespace {

using Text = std::string_view;

[[noreturn]] void refuse(Text what, Text text, Text fix) {
  constexpr size_t longest_quote = 200;
  fail(ErrorCode::invalid_argument, "{} is \"{}{}\"; {}.", what, text.substr(0, longest_quote),
       text.size() > longest_quote ? "..." : "", fix);
}

// The ways to spell each value of a type. The first is the one that is written.
template <class Value>
struct Vocabulary {
  std::vector<std::pair<Value, std::vector<Text>>> spellings;
  Text fix;

  Value read(Text what, Text text) const {
    const std::string word = simplified(text);
    // Punctuation alone is not an empty cell.
    if (word.empty() && !text.empty()) refuse(what, text, fix);
    for (const auto& [value, names] : spellings) {
      if (std::ranges::count(names, word, simplified) > 0) return value;
    }
    refuse(what, text, fix);
  }

  Text write(Value value) const {
    return std::ranges::find(spellings, value, [](auto& entry) { return entry.first; })->second[0];
  }
};

const Vocabulary<DataType> types = {
    {{DataType::f16, {"f16", "fp16", "float16", "half"}},
     {DataType::bf16, {"bf16", "bfloat16"}},
     {DataType::f32, {"f32", "fp32", "float32", "float", "single"}},
     {DataType::f64, {"f64", "fp64", "float64", "double"}},
     {DataType::e4m3, {"e4m3", "fp8_e4m3", "float8_e4m3", "float8_e4m3fn"}},
     {DataType::e5m2, {"e5m2", "fp8_e5m2", "float8_e5m2"}},
     {DataType::i8, {"i8", "int8", "s8"}},
     {DataType::i32, {"i32", "int32", "s32"}}},
    "use f16, bf16, f32, f64, e4m3, e5m2, i8 or i32, or tf32 or tf32x3 for inputs"};

const Vocabulary<Layout> layouts = {{{Layout::row, {"row", "row-major"}},
                                     {Layout::col, {"col", "column", "col-major", "column-major"}}},
                                    "it is a layout: use row or col"};

const Vocabulary<std::optional<Stage>> gates = {
    {{std::nullopt, {"", "none", "no", "false", "0"}},
     {Stage::silu, {"silu", "swiglu", "yes", "true", "1"}},
     {Stage::gelu, {"gelu", "geglu"}},
     {Stage::gelu_tanh, {"gelu_tanh"}},
     {Stage::relu, {"relu", "reglu"}}},
    "it is the gate's activation: use silu, gelu, gelu_tanh or relu"};

const Vocabulary<Stage> stages = {
    {{Stage::relu, {"relu"}},
     {Stage::gelu, {"gelu"}},
     {Stage::gelu_tanh, {"gelu_tanh"}},
     {Stage::silu, {"silu", "swish"}},
     {Stage::bias, {"bias"}},
     {Stage::row_bias, {"row_bias"}},
     {Stage::residual, {"residual"}},
     {Stage::save, {"save"}}},
    "use bias, row_bias, residual, relu, gelu, gelu_tanh, silu or save, joined by +"};

const Vocabulary<Scales> scales = {{{Scales::none, {"", "none"}},
                                    {Scales::tensor, {"tensor", "per-tensor", "tensorwise"}},
                                    {Scales::row, {"row", "per-row", "rowwise"}},
                                    {Scales::block, {"block", "per-block", "blockwise"}}},
                                   "use tensor, row or block"};

const Vocabulary<std::optional<DataType>> b_types = {
    {{std::nullopt, {""}},
     {DataType::e4m3, {"e4m3", "fp8_e4m3", "float8_e4m3", "float8_e4m3fn"}},
     {DataType::e5m2, {"e5m2", "fp8_e5m2", "float8_e5m2"}}},
    "use e4m3 or e5m2, beside an FP8 dtype"};

const Vocabulary<WeightFormat> formats = {{{WeightFormat::none, {"", "none"}},
                                           {WeightFormat::int4, {"int4"}},
                                           {WeightFormat::int8, {"int8"}},
                                           {WeightFormat::e4m3, {"e4m3", "fp8"}},
                                           {WeightFormat::mxfp4, {"mxfp4"}},
                                           {WeightFormat::nvfp4, {"nvfp4"}}},
                                          "use int4, int8, e4m3, mxfp4 or nvfp4"};

const Vocabulary<Groups::Axis> axes = {{{Groups::Axis::m, {"", "m"}}, {Groups::Axis::k, {"k"}}},
                                       "use m or k"};

const Vocabulary<bool> switches = {
    {{false, {"", "no", "false", "off", "0"}}, {true, {"yes", "true", "on", "1"}}},
    "use yes or no"};

template <auto Member, const auto& Words>
constexpr Field choice(const char* name, const char* help, const char* fallback = "") {
  return {name,
          help,
          fallback,
          [](Shape& shape, Text what, Text text) { shape.*Member = Words.read(what, text); },
          [](const Shape& shape) { return std::string(Words.write(shape.*Member)); },
          std::is_same_v<decltype(Member), bool Shape::*>};
}

template <auto Member, int Most>
constexpr Field count(const char* name, const char* help) {
  return {
      name, help, "",
      [](Shape& shape, Text what, Text text) {
        shape.*Member = text.empty() ? 0 : static_cast<int>(parse_count(what, text, 0, Most));
      },
      [](const Shape& shape) { return shape.*Member == 0 ? "" : std::to_string(shape.*Member); }};
}

DataType parse_type(Text what, Text text) {
  if (constexpr Text module = "torch."; text.starts_with(module)) text.remove_prefix(module.size());
  return types.read(what, text);
}

void read_input(Shape& shape, Text what, Text text) {
  const std::string word = simplified(text);
  shape.precision = word == "tf32"     ? Precision::tf32
                    : word == "tf32x3" ? Precision::tf32x3
                                       : Precision::full;
  shape.input = shape.precision == Precision::full ? parse_type(what, text) : DataType::f32;
}

std::string write_input(const Shape& shape) {
  if (shape.precision == Precision::full) return std::string(to_string(shape.input));
  return shape.precision == Precision::tf32 ? "tf32" : "tf32x3";
}

DataType default_output(const Shape& shape) {
  const bool is_plain = !shape.gate && shape.epilogue.empty() && shape.scales == Scales::none;
  if (shape.input == DataType::i8) return is_plain ? DataType::i32 : DataType::f32;
  return size_of(shape.input) == 1 ? DataType::bf16 : shape.input;
}

void read_output(Shape& shape, Text what, Text text) {
  shape.output = text.empty() ? default_output(shape) : parse_type(what, text);
}

std::string write_output(const Shape& shape) { return std::string(to_string(shape.output)); }

void read_group_size(Shape& shape, Text what, Text text) {
  shape.group_size.reset();
  if (!text.empty())
    shape.group_size = simplified(text) == "column" ? 0 : parse_count(what, text, 16, 128);
}

std::string write_group_size(const Shape& shape) {
  if (!shape.group_size) return "";
  return *shape.group_size == 0 ? "column" : std::to_string(*shape.group_size);
}

void read_epilogue(Shape& shape, Text what, Text text) {
  constexpr size_t most_stages = 8;
  shape.epilogue.clear();
  if (text.empty() || simplified(text) == "none") return;
  for (Text rest = text;; rest.remove_prefix(rest.find('+') + 1)) {
    if (shape.epilogue.size() == most_stages) {
      refuse(what, text, fmt::format("it may have {} parts", most_stages));
    }
    shape.epilogue.push_back(
        stages.read(fmt::format("a part of {}", what), rest.substr(0, rest.find('+'))));
    if (rest.find('+') == Text::npos) return;
  }
}

std::string write_epilogue(const Shape& shape) {
  std::string text;
  for (const Stage stage : shape.epilogue) {
    text += fmt::format("{}{}", text.empty() ? "" : "+", to_string(stage));
  }
  return text;
}

constexpr std::array fields = {
    Field{"dtype", "Type of A and B: f16, bf16, tf32, e4m3, ...", "bf16", read_input, write_input},
    choice<&Shape::a, layouts>("a", "Layout of A: row or col", "row"),
    choice<&Shape::b, layouts>("b", "Layout of B: row or col", "col"),
    choice<&Shape::gate, gates>("gate", "Add a gate as wide as B, with this activation: silu, ..."),
    Field{"epilogue", "Such as bias, bias+relu or bias+save+gelu", "", read_epilogue,
          write_epilogue},
    choice<&Shape::scales, scales>("scales", "Of 8-bit inputs: tensor, row or block"),
    count<&Shape::groups, ops::max_groups>("groups", "Cut it into this many uneven groups"),
    choice<&Shape::group_axis, axes>("group_axis", "Cut along m, as by default, or k"),
    choice<&Shape::fast_accumulation, switches>("fast_accumulation",
                                                "Leave all of an FP8 sum to the tensor cores"),
    choice<&Shape::batch_invariant, switches>("batch_invariant",
                                              "Give a row the same bits whatever M is"),
    count<&Shape::max_sms, ops::max_extent>("max_sms", "Multiprocessors to use; by default all"),
    choice<&Shape::b_type, b_types>("b_dtype", "Type of B, if it is the other FP8 type"),
    choice<&Shape::weights, formats>("weights", "Pack B: int4, int8, e4m3, mxfp4 or nvfp4"),
    Field{"group_size", "Of packed weights: 16, 32, 64, 128 or column", "", read_group_size,
          write_group_size},
    choice<&Shape::has_zeros, switches>("zero_points", "Give packed weights zero points"),
    Field{"out_dtype", "Type of D; by default it follows --dtype", "", read_output, write_output}};

}  // namespace

std::span<const Field> shape_fields() { return fields; }

std::string simplified(Text text) {
  std::string result;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) result += static_cast<char>(std::tolower(c));
  }
  return result;
}

int64_t parse_count(Text what, Text text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  // Spreadsheets write 4096.0, but 4.000 may be four or four thousand.
  const Text rest(end, text.end());
  const bool is_whole =
      rest.empty() || rest == ".0" || rest == ",0" || rest == ".00" || rest == ",00";
  if (error != std::errc() || !is_whole || value < least || value > most) {
    refuse(what, text,
           fmt::format("write a whole number from {} to {}, in digits alone", least, most));
  }
  return value;
}

plan::Config parse_config(Text what, Text text) {
  std::string flaw;
  if (const auto config = plan::parse_config(text, &flaw)) return *config;
  refuse(what, text, flaw + "; copy one from `tegula explain --all`");
}

void check_limits(const Shape& shape) {
  if (shape.groups > 0 && shape.batch != 1) {
    fail(ErrorCode::invalid_argument, "{} has both groups and a batch; leave one out.",
         to_string(shape));
  }
  if (shape.weights == WeightFormat::none ? shape.group_size || shape.has_zeros
                                          : shape.b_type.has_value()) {
    fail(ErrorCode::invalid_argument,
         "{}: group_size and zero_points need weights, and b_dtype cannot have them.",
         to_string(shape));
  }
  const GemmArgs model = model_of(shape);
  for (const ConstMatrix& operand : {model.a, model.b, ConstMatrix(model.d)}) {
    if (operand.rows * operand.columns >
        most_operand_elements / std::max<int64_t>(operand.batch, 1)) {
      fail(ErrorCode::invalid_argument, "{} is too large; an operand may have 2^40 elements.",
           to_string(shape));
    }
  }
}

Text to_string(Stage stage) { return stages.write(stage); }

std::string to_string(const Shape& shape) {
  std::string text =
      fmt::format("{}{}x{}x{}", shape.batch == 1 ? "" : fmt::format("{}x", shape.batch), shape.m,
                  shape.n, shape.k);
  for (const Field& field : fields) {
    const std::string value = field.write(shape);
    const bool is_implied = field.read == read_output && shape.output == default_output(shape);
    if (value.empty() || is_implied) continue;
    const bool is_always_shown = *field.fallback != '\0';
    text += ' ' + (is_always_shown   ? value
                   : field.is_switch ? field.name
                                     : fmt::format("{}={}", field.name, value));
  }
  return text;
}

}  // namespace tegula::tools
