// Reads a table of shapes, as people and spreadsheets save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tools/shape_text.hpp"

namespace tegula::tools {

inline constexpr size_t largest_shape_file = size_t{16} << 20;
inline constexpr size_t most_shapes = 100'000;

struct ShapeFile {
  std::vector<Shape> shapes;
  // What was left out and may have been meant, such as a column with a misspelt heading.
  std::vector<std::string> warnings;
};

// Throws an Error with the file's name, the line and the cause.
ShapeFile parse_shapes(std::string_view text, std::string_view file_name);
ShapeFile read_shapes(const std::filesystem::path& path);

}  // namespace tegula::tools
