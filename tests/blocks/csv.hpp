#pragma once

#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace tegula::test {

using CsvRow = std::map<std::string, std::string>;

// The rows of a file in tests/data, by column name. No cell there is quoted.
inline std::vector<CsvRow> read_csv(const std::string& name) {
  std::ifstream file("tests/data/" + name);
  std::string header;
  std::getline(file, header);
  std::vector<CsvRow> rows;
  for (std::string line; std::getline(file, line);) {
    CsvRow& row = rows.emplace_back();
    std::istringstream columns(header);
    std::istringstream cells(line);
    for (std::string column; std::getline(columns, column, ',');) {
      std::getline(cells, row[column], ',');
    }
  }
  return rows;
}

}  // namespace tegula::test
