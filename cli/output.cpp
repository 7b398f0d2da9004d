#include "output.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "tools/csv.hpp"
#include "tools/shape_text.hpp"

namespace tegula::cli {

void show_compile_progress(size_t done, size_t total) {
  show_progress("compiling kernels", done, total);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string figure(double value, int decimals) {
  return value > 0 ? fmt::format("{:.{}f}", value, decimals) : "";
}

CsvLog::CsvLog(const SuiteFlags& flags, std::string_view more_columns) : path_(flags.csv) {
  if (path_.empty()) return;
  if (std::error_code ignored; std::filesystem::equivalent(path_, flags.file, ignored)) {
    fail(ErrorCode::invalid_argument, "--csv is the shape file {}; choose another name.", path_);
  }
  stream_.open(path_);
  std::string line = "family,name,batch,m,n,k";
  for (const tools::Field& field : tools::shape_fields()) line += fmt::format(",{}", field.name);
  write_line(fmt::format("{},config,{}", line, more_columns));
}

void CsvLog::write(const tools::Shape& shape, std::string_view config,
                   std::string_view more_fields) {
  if (path_.empty()) return;
  std::string line =
      fmt::format("{},{},{},{},{},{}", tools::text_field(shape.family),
                  tools::text_field(shape.name), shape.batch, shape.m, shape.n, shape.k);
  for (const tools::Field& field : tools::shape_fields()) line += ',' + field.write(shape);
  write_line(fmt::format("{},{},{}", line, tools::text_field(config), more_fields));
}

void CsvLog::write_line(const std::string& line) {
  if (!(stream_ << line << '\n' << std::flush)) {
    fail(ErrorCode::io, "cannot write {}: {}.", path_, std::generic_category().message(errno));
  }
}

}  // namespace tegula::cli
