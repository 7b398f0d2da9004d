// Results go to standard output or a CSV file, and progress to standard error.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "commands.hpp"
#include "tune/shape.hpp"

namespace tegula::cli {

// One line of results, flushed so that it survives a crash.
void say(std::string_view line);

// One line for the person watching.
void note(std::string_view line);

// On a terminal, one line that is rewritten; elsewhere a line for each tenth.
void show_progress(std::string_view activity, size_t done, size_t total);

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

  void write(const tuning::Shape& shape, std::string_view config, std::string_view more_fields);

 private:
  void write_line(const std::string& line);

  std::string path_;
  std::ofstream stream_;
};

}  // namespace tegula::cli
