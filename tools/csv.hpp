#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tegula::tools {

// Removes the first record from `text`, and returns its fields without the spaces around them. A
// quoted field may hold the delimiter, line breaks and doubled quotes. Throws if a quote stays
// open, or there are more fields than a spreadsheet has columns.
std::vector<std::string> take_record(std::string_view& text, char delimiter);

// `text` as a field that a spreadsheet shows as text, and never runs as a formula. It is never
// taken for a comment either.
std::string text_field(std::string_view text);

}  // namespace tegula::tools
