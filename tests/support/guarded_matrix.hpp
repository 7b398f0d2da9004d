#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tegula/device.hpp>
#include <tegula/matrix.hpp>

namespace tegula::test {

// How a test lays a matrix out. Sizes count elements.
struct Placement {
  bool column_major = false;
  int pitch_multiple = 8;  // the leading dimension is rounded up to this
  int padding = 0;         // and then this is added
  int offset = 0;          // of the first element from an aligned address
  int step = 1;            // between the elements of a line; a negative one reverses it
  bool broadcast = false;
};

std::string to_string(const Placement& placement);

// A batch of matrices on a device, with NaN before it, after it and in all its gaps. Reading a gap
// spoils a result, and writing one is noticed.
class GuardedMatrix {
 public:
  GuardedMatrix(Device device, DataType type, int64_t batch, int64_t rows, int64_t columns,
                const Placement& placement);

  // Sets each element to next(), rounded to the type, on the host and on the device.
  void fill(const std::function<double()>& next);

  // Brings the device's values to the host.
  void download();

  const Matrix& view() const { return view_; }

  // The host's values of one matrix, row by row.
  std::vector<double> values(int64_t batch) const;

  bool guards_are_intact() const;

 private:
  int64_t index(int64_t batch, int64_t row, int64_t column) const;
  void for_each_index(const std::function<void(int64_t)>& visit) const;
  void upload();

  Device device_;
  Matrix view_;
  int64_t origin_ = 0;
  std::vector<std::byte> host_;
  std::optional<Buffer<std::byte>> memory_;
};

double rounded(double value, DataType type);

}  // namespace tegula::test
