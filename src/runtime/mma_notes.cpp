#include "runtime/mma_notes.hpp"

#include <charconv>
#include <sstream>

#include <fmt/core.h>

#include <tegula/device/core/mma_way.hpp>

#include "runtime/ptx.hpp"

namespace tegula::runtime {
namespace {

using tile::detail::MmaWay;

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view marker = "// tegula-mma ";
constexpr std::string_view description_prefix = "tegula: mma ";
constexpr std::string_view idle_feed = "tegula: no mma gains from a feed\n";
constexpr std::string_view reads_are_seen = "tegula: nothing is read through a plain pointer\n";
constexpr int unknown = -1;

// An operand of the marker: a number, or a register into which one was moved.
int value_of(const std::string& operand, std::string_view ptx_before) {
  std::string_view text = operand;
  if (operand.starts_with('%')) {
    const std::string target = '\t' + operand + ", ";
    const size_t at = ptx_before.rfind(target);
    if (at == npos || ptx_before.find(target) != at) return unknown;
    if (!ptx_before.substr(ptx_before.rfind('\n', at)).starts_with("\n\tmov.")) return unknown;
    text = ptx_before.substr(at + target.size());
  }
  int value = unknown;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

// Whether a branch after that place leads to a label before it.
bool is_in_loop(std::string_view ptx, size_t place) {
  for (size_t at = place; (at = ptx.find("\t$L__", at + 1)) != npos;) {
    const std::string_view label = ptx.substr(at + 1, ptx.find(';', at) - at - 1);
    if (ptx.substr(0, place).rfind(fmt::format("\n{}:", label)) != npos) return true;
  }
  return false;
}

// As tile/mma_notes.hpp writes it.
struct Marker {
  int line, rows, columns, depth;
  int instruction, feed, takes_registers, turns_a, turns_b;
  int origin_of_a, origin_of_b;
  int has_tensor_core_type;

  Marker(std::string_view ptx, size_t at) {
    const size_t start = at + marker.size();
    std::istringstream words{std::string(ptx.substr(start, ptx.find('\n', start) - start))};
    for (int* field : {&line, &rows, &columns, &depth, &instruction, &feed, &takes_registers,
                       &turns_a, &turns_b, &origin_of_a, &origin_of_b, &has_tensor_core_type}) {
      std::string word;
      words >> word;
      *field = value_of(word, ptx.substr(0, at));
    }
  }

  std::string_view instruction_text() const {
    constexpr int most_lines = 384;
    if (instruction == MmaWay::wgmma) return "wgmma";
    if (feed == MmaWay::ring)
      return "mma.sync, since wgmma needs matrices of 128 x 16 or 64 x 128 sums in each block, "
             "and takes no double or uint8_t";
    if (feed == MmaWay::copies) return "mma.sync";
    if (instruction == MmaWay::mma_sync) {
      return rows + columns > most_lines
                 ? "mma.sync with nothing loaded ahead, since M + N exceeds 384"
                 : "mma.sync with nothing loaded ahead: that needs a loop, and before sm_90a two "
                   "loads with a padding of zero";
    }
    return has_tensor_core_type != 0
               ? "plain multiply-adds, since the tensor cores need sums of 16 x 16, 32 bytes of K, "
                 "and M + N of at most 512"
               : "plain multiply-adds, since the tensor cores do not take this type (for float, "
                 "cast to tfloat32_t)";
  }

  std::string_view operand_text(int origin, bool is_turned, bool may_stay_in_registers) const {
    if (feed == MmaWay::scratch) return "through registers";
    if (feed == MmaWay::copies) return "by cp.async, one step ahead";
    if (origin == unknown) return "loaded ahead whenever it is a load, which only the run decides";
    if (origin == MmaWay::computed) {
      return may_stay_in_registers
                 ? "from registers"
                 : "written from registers to shared memory, as it is no plain load";
    }
    if (is_turned)
      return "loaded ahead, then transposed through registers, since wgmma reads this type only "
             "with K contiguous";
    return origin == MmaWay::parameter
               ? "loaded ahead by TMA, if it can describe the tensor"
               : "loaded ahead by cp.async, since TMA needs a rectangle in the last axes of a "
                 "span parameter";
  }

  std::string description() const {
    return fmt::format("{}at line {}, {} x {} x {}: {}; A {}; B {}\n", description_prefix, line,
                       rows, columns, depth, instruction_text(),
                       operand_text(origin_of_a, turns_a != 0, takes_registers != 0),
                       operand_text(origin_of_b, turns_b != 0, false));
  }
};

}  // namespace

std::string mma_notes(std::string_view ptx, std::string_view symbol) {
  // An unrolled loop leaves a row of small mmas.
  constexpr int enough_mmas = 3;
  std::string notes;
  int fed = 0;
  for (size_t at = 0; (at = ptx.find(marker, at + 1)) != npos;) {
    const Marker found(ptx, at);
    if (const std::string line = found.description(); notes.find(line) == npos) notes += line;
    if (found.feed == MmaWay::scratch) continue;
    fed += found.instruction == MmaWay::wgmma || is_in_loop(ptx, at) ? enough_mmas : 1;
  }
  if (fed < enough_mmas) notes += idle_feed;
  if (!has_plain_read(ptx, symbol)) notes += reads_are_seen;
  return notes;
}

std::string not_inlined_note() {
  return fmt::format(
      "{}loads nothing ahead, since a function on tiles was not inlined: mark each TEGULA_DEVICE\n",
      description_prefix);
}

std::vector<std::string> mma_descriptions(std::string_view log) {
  std::vector<std::string> descriptions;
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(description_prefix))
      descriptions.push_back(line.substr(description_prefix.size()));
  }
  return descriptions;
}

bool says_feed_is_idle(std::string_view log) { return log.find(idle_feed) != npos; }

bool says_all_reads_are_seen(std::string_view log) { return log.find(reads_are_seen) != npos; }

}  // namespace tegula::runtime
