#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <sstream>

#include <fmt/format.h>

#include "base/fail.hpp"
#include "box_copy.hpp"
#include "inputs.hpp"
#include "output.hpp"
#include "runtime/tensor_map_rules.hpp"

namespace tegula::cli {
namespace {

using Args = TensorMapArgs;
using Names = std::vector<std::string_view>;

// Each list is in the order of its enumeration.
const Names interleaves = {"none", "16", "32"};
const Names swizzles = {"none", "32", "64", "128"};
const Names fills = {"zero", "nan"};

Names type_names() {
  Names names;
  for (const runtime::TensorMapType& type : runtime::tensor_map_types) names.push_back(type.name);
  return names;
}

template <class Enum>
Enum parse_choice(std::string_view flag, const std::string& text, const Names& names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    fail(ErrorCode::invalid_argument, "{} is \"{}\"; use one of {}.", flag, text,
         fmt::join(names, ", "));
  }
  return static_cast<Enum>(found - names.begin());
}

// In decimal, or in hexadecimal after 0x.
template <class Number>
Number parse_number(std::string_view flag, std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin() + (is_hexadecimal ? 2 : 0), text.end(),
                                            number, is_hexadecimal ? 16 : 10);
  if (error != std::errc() || end != text.end()) {
    fail(ErrorCode::invalid_argument, "{} has \"{}\"; use whole numbers from 0 to {}.", flag, text,
         std::numeric_limits<Number>::max());
  }
  return number;
}

// Returns how many numbers the text has. Those that the list has no room for are dropped.
template <class Number, size_t Room>
int parse_list(std::string_view flag, const std::string& text, std::array<Number, Room>& list) {
  std::istringstream items(text);
  size_t count = 0;
  for (std::string item; std::getline(items, item, ','); ++count) {
    const auto number = parse_number<Number>(flag, item);
    if (count < Room) list[count] = number;
  }
  return static_cast<int>(count);
}

void require_count(std::string_view flag, int count, int wanted, int rank) {
  if (count == wanted) return;
  fail(ErrorCode::invalid_argument, "{} has {} entries; the {} of --dims need {}.", flag, count,
       rank, wanted);
}

Args args_of(const TmaFlags& flags) {
  Args args = {
      .type = parse_choice<Args::Type>("--dtype", flags.dtype, type_names()),
      .address = std::bit_cast<const void*>(parse_number<uint64_t>("--address", flags.address)),
      .interleave = parse_choice<Args::Interleave>("--interleave", flags.interleave, interleaves),
      .swizzle = parse_choice<Args::Swizzle>("--swizzle", flags.swizzle, swizzles),
      .oob_fill = parse_choice<Args::OobFill>("--oob-fill", flags.oob_fill, fills)};
  const int rank = args.rank = parse_list("--dims", flags.dims, args.dims);
  require_count("--box", parse_list("--box", flags.box, args.box), rank, rank);
  if (!flags.element_strides.empty()) {
    require_count("--element-strides",
                  parse_list("--element-strides", flags.element_strides, args.element_strides),
                  rank, rank);
  }
  // One stride too many is a common mistake, which the driver cannot see.
  const int strides = parse_list("--strides", flags.strides, args.strides);
  if (strides != rank) require_count("--strides", strides, rank - 1, rank);
  if (strides == rank && rank > 0) {
    say(fmt::format("note: --strides has {} entries, and the driver reads only the first {}.", rank,
                    rank - 1));
  }
  return args;
}

std::string command_for(const Args& args) {
  std::string line = fmt::format("tegula tma --dtype {}", runtime::type_of(args).name);
  const auto add_list = [&](std::string_view flag, const auto& list, int count) {
    if (count > 0) line += fmt::format(" {} {}", flag, fmt::join(&list[0], &list[0] + count, ","));
  };
  const auto add_choice = [&](std::string_view flag, auto value, const Names& names) {
    const auto index = static_cast<size_t>(value);
    if (index != 0) line += fmt::format(" {} {}", flag, names[index]);
  };
  add_list("--dims", args.dims, args.rank);
  add_list("--strides", args.strides, args.rank - 1);
  add_list("--box", args.box, args.rank);
  add_list("--element-strides", args.element_strides, args.rank);
  if (args.address != nullptr) line += fmt::format(" --address {}", args.address);
  add_choice("--interleave", args.interleave, interleaves);
  add_choice("--swizzle", args.swizzle, swizzles);
  add_choice("--oob-fill", args.oob_fill, fills);
  return line;
}

void print(std::string_view kind, const std::vector<TensorMapVerdict::Finding>& findings) {
  for (const auto& [problem, fix] : findings) say(fmt::format("{}: {}\n  {}", kind, problem, fix));
}

}  // namespace

int run_tma(const TmaFlags& flags) {
  const TensorMapVerdict verdict = check(args_of(flags));
  print("error", verdict.errors);
  print("warning", verdict.warnings);
  if (verdict.accepted()) {
    say("The driver accepts these arguments.");
    if (verdict.corrected.interleave == Args::Interleave::none) {
      say(fmt::format("A copy moves {} bytes.", runtime::box_bytes(verdict.corrected)));
    }
  } else {
    say("The driver refuses these arguments. These work:\n  " + command_for(verdict.corrected));
  }
  if (flags.run) {
    const Device device = device_named(flags.device);
    const BoxCopy copy = copy_first_box(verdict.corrected, device);
    say(fmt::format("Copied a box of {} elements on {}{}: {}.", copy.elements, device.name(),
                    verdict.accepted() ? "" : " with those",
                    copy.wrong == 0 ? "all are right" : fmt::format("{} are WRONG", copy.wrong)));
    if (copy.wrong != 0) return exit_failed;
  }
  return verdict.accepted() ? exit_fine : exit_failed;
}

}  // namespace tegula::cli
