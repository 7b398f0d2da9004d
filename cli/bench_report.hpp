// What `tegula bench` finds, and how it says so.
#pragma once

#include <span>
#include <string>

#include "output.hpp"
#include "peer.hpp"

namespace tegula::cli {

// Both are 0 if it was not measured.
struct Measurement {
  double seconds = 0;
  double error = 0;
};

struct BenchRow {
  tools::Shape shape;
  Peer peer;
  std::string config = {};
  double floor = 0;
  Measurement ours = {};
  Measurement theirs = {};
  Measurement serial = {};  // ours with dependent launch off
  std::string failure = {};
};

class BenchReport {
 public:
  explicit BenchReport(const BenchFlags& flags);

  void print_headings() const;
  void add(const BenchRow& row);

 private:
  bool with_serial_;
  CsvLog csv_;
};

// Each family's geometric mean and lowest ratio, if any row has a ratio.
void report_families(std::span<const BenchRow> rows);

}  // namespace tegula::cli
