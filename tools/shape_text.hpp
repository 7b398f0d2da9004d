// A shape as text: the columns of a shape file, which are also the command's flags.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ops/gemm/checks.hpp"
#include "plan/config.hpp"
#include "tools/shape.hpp"

namespace tegula::tools {

inline constexpr int64_t most_operand_elements = int64_t{1} << 40;

// Whatever reads a text here takes the usual spellings in any case, and throws an Error that starts
// with `what`.

// One of the things that a shape states besides its sizes and labels.
struct Field {
  const char* name;
  const char* help;
  // What it reads where it is not stated.
  const char* fallback;
  void (*read)(Shape& shape, std::string_view what, std::string_view text);
  std::string (*write)(const Shape& shape);
  bool is_switch = false;
};

// To be read in this order, since the default of one may depend on those before it.
std::span<const Field> shape_fields();

int64_t parse_count(std::string_view what, std::string_view text, int64_t least,
                    int64_t most = ops::max_extent);
plan::Config parse_config(std::string_view what, std::string_view text);

// Throws if it has both groups and a batch, or an operand of more than most_operand_elements.
void check_limits(const Shape& shape);

std::string_view to_string(Stage stage);

// "8x16x4096x4096 bf16 row col epilogue=bias+relu", with no batch of 1.
std::string to_string(const Shape& shape);

// Lower case, without spaces or punctuation: "Row-Major" is "rowmajor".
std::string simplified(std::string_view text);

}  // namespace tegula::tools
