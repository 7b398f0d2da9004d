// The commands' results, on the console and in CSV files.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "commands.hpp"
#include "tools/console.hpp"
#include "tools/shape.hpp"

namespace tegula::cli {

using tools::note;
using tools::say;
using tools::show_progress;

void show_compile_progress(size_t done, size_t total);

// "1 kernel" or "2 kernels".
std::string counted(size_t count, std::string_view noun);

// "" for 0, which stands for a figure that was not measured.
std::string figure(double value, int decimals);

inline std::string microseconds(double seconds, int decimals = 2) {
  return figure(seconds * 1e6, decimals);
}

// The file of --csv, if there is one. Each row starts with a shape's columns, so that the file is a
// shape file too, and is flushed at once.
class CsvLog {
 public:
  CsvLog(const SuiteFlags& flags, std::string_view more_columns);

  void write(const tools::Shape& shape, std::string_view config, std::string_view more_fields);

 private:
  void write_line(const std::string& line);

  std::string path_;
  std::ofstream stream_;
};

}  // namespace tegula::cli
