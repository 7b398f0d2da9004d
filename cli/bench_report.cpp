#include "bench_report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tools/csv.hpp"
#include "tune/timing.hpp"

namespace tegula::cli {
namespace {

constexpr const char* table_line = "{:<16} {:<26} {:>10} {:>10} {:>6} {:>9}{}  {:<22}  {}";

double ratio_of(const BenchRow& row, const Measurement& ours) {
  return ours.seconds > 0 ? row.theirs.seconds / ours.seconds : 0;
}

std::string error_of(const Measurement& measurement) {
  return measurement.seconds > 0 ? fmt::format("{:.3g}", measurement.error) : "";
}

// The geometric mean and the lowest of the family's ratios, or "" if it has none.
std::string summary(std::span<const BenchRow> rows, const std::string& family,
                    Measurement BenchRow::*ours) {
  std::vector<double> ratios;
  std::pair<double, std::string> lowest = {INFINITY, ""};
  for (const BenchRow& row : rows) {
    const double ratio = ratio_of(row, row.*ours);
    if (row.shape.family != family || ratio == 0) continue;
    ratios.push_back(ratio);
    lowest = std::min(lowest, {ratio, row.shape.name});
  }
  if (ratios.empty()) return "";
  return fmt::format("mean {:.3f} over {}, lowest {:.3f} ({})", tuning::geometric_mean(ratios),
                     counted(ratios.size(), "shape"), lowest.first, lowest.second);
}

}  // namespace

BenchReport::BenchReport(const BenchFlags& flags)
    : with_serial_(flags.serial),
      csv_(flags.suite,
           "floor_us,tegula_us,peer,peer_us,ratio,serial_us,serial_ratio,tegula_error,peer_error,"
           "correct") {}

void BenchReport::print_headings() const {
  say(fmt::format(table_line, "family", "name", "Tegula us", "peer us", "ratio", "floor us",
                  with_serial_ ? "  serial us  ratio" : "", "peer", "configuration"));
}

void BenchReport::add(const BenchRow& row) {
  const std::string ratio = figure(ratio_of(row, row.ours), 3);
  const std::string serial_ratio = figure(ratio_of(row, row.serial), 3);
  const std::string serial =
      fmt::format(" {:>10} {:>6}", microseconds(row.serial.seconds), serial_ratio);
  const std::string peer = row.theirs.seconds > 0 ? row.peer.label : "";
  say(fmt::format(table_line, row.shape.family, row.shape.name, microseconds(row.ours.seconds),
                  microseconds(row.theirs.seconds), ratio, microseconds(row.floor, 1),
                  with_serial_ ? serial : "", peer, row.config));
  // It stands in for f32, so its speed means nothing without its error.
  if (row.shape.precision == Precision::tf32x3) {
    say(fmt::format("{:>43} {:>10} {:>10}", "relative error", error_of(row.ours),
                    error_of(row.theirs)));
  }
  if (!row.failure.empty()) say(fmt::format("FAILED {}: {}", row.shape.name, row.failure));
  csv_.write(row.shape, row.config,
             fmt::format("{},{},{},{},{},{},{},{},{},{}", microseconds(row.floor, 3),
                         microseconds(row.ours.seconds, 3), tools::text_field(peer),
                         microseconds(row.theirs.seconds, 3), ratio,
                         microseconds(row.serial.seconds, 3), serial_ratio, error_of(row.ours),
                         error_of(row.theirs), row.failure.empty() ? "yes" : "no"));
}

void report_families(std::span<const BenchRow> rows) {
  std::vector<std::string> families;
  for (const BenchRow& row : rows) {
    if (ratio_of(row, row.ours) > 0 && std::ranges::count(families, row.shape.family) == 0) {
      families.push_back(row.shape.family);
    }
  }
  if (!families.empty()) say("\nGeometric means of the peer's time over Tegula's:");
  for (const std::string& family : families) {
    say(fmt::format("{:<16} {}", family, summary(rows, family, &BenchRow::ours)));
    const std::string serial = summary(rows, family, &BenchRow::serial);
    if (!serial.empty()) say(fmt::format("{:>16} {}", "serial:", serial));
  }

  constexpr size_t listed = 10;
  std::vector<const BenchRow*> worst;
  for (const BenchRow& row : rows) {
    if (ratio_of(row, row.ours) > 0) worst.push_back(&row);
  }
  if (worst.size() <= listed) return;
  std::ranges::sort(worst, {}, [](const BenchRow* row) { return ratio_of(*row, row->ours); });
  say("\nThe lowest ratios:");
  for (const BenchRow* row : std::span(worst).first(listed))
    say(fmt::format("{:.3f}  {}  {}", ratio_of(*row, row->ours), row->shape.name, row->config));
}

}  // namespace tegula::cli
