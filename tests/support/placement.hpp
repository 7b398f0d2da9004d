// Lays matrices out between guard zones, and reads and writes their elements on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <tegula/matrix.hpp>

namespace tegula::test {

// What guard zones hold. It is NaN in every floating-point type.
inline constexpr std::byte guard_byte{0xff};

// How a test lays a matrix out. Sizes count elements.
struct Placement {
  bool column_major = false;
  int pitch_multiple = 8;   // the leading dimension is rounded up to this
  int padding = 0;          // and then this is added
  int offset = 0;           // of the first element from an aligned address
  int step = 1;             // between the elements of a line; a negative one reverses it
  bool broadcast = false;   // the batch stride is 0
  bool single = false;      // the batch is 1
  bool end_to_end = false;  // no gap lies between the matrices
};

// These suit TMA whatever the type.
inline constexpr Placement aligned_rows = {.pitch_multiple = 16};
inline constexpr Placement aligned_columns = {.column_major = true, .pitch_multiple = 16};

// As an initializer.
std::string to_string(const Placement& placement);

size_t page_bytes();

// Puts one matrix after another, with gaps before and inside each. Each ends as near the end of a
// page as its alignment allows, and the next page is unused.
class Placer {
 public:
  explicit Placer(const void* start) : start_(reinterpret_cast<uintptr_t>(start)) {}

  Matrix add(DataType type, int64_t batch, int64_t rows, int64_t columns,
             const Placement& placement);

  size_t bytes() const { return bytes_; }

  // They are whole pages if the start is.
  const std::vector<void*>& unused_pages() const { return unused_pages_; }

 private:
  uintptr_t start_;
  size_t bytes_ = 0;
  std::vector<void*> unused_pages_;
};

struct Index {
  int64_t batch = 0;
  int64_t row = 0;
  int64_t column = 0;
};

// A batch of 1 serves every index.
inline std::byte* address_of(const Matrix& x, const Index& at) {
  const int64_t element = (x.batch == 1 ? 0 : at.batch * x.batch_stride) + at.row * x.row_stride +
                          at.column * x.column_stride;
  return static_cast<std::byte*>(x.data) + element * size_of(x.type);
}

inline double read(const Matrix& x, const Index& at) {
  return detail::with_element(
      x.type, [&]<class T>(T) -> double { return *reinterpret_cast<const T*>(address_of(x, at)); });
}

template <class Visit>
void for_each_index(const Matrix& x, Visit visit) {
  for (int64_t batch = 0; batch < x.batch; ++batch) {
    for (int64_t row = 0; row < x.rows; ++row) {
      for (int64_t column = 0; column < x.columns; ++column) visit(Index{batch, row, column});
    }
  }
}

// Sets each element to next(), rounded to the type.
template <class Next>
void fill(const Matrix& x, Next&& next) {
  detail::with_element(x.type, [&]<class T>(T) {
    for_each_index(x, [&](const Index& at) {
      *reinterpret_cast<T*>(address_of(x, at)) = static_cast<T>(next());
    });
  });
}

// Makes each element look like a guard zone.
void erase(const Matrix& x);

// Of one matrix of the batch, row by row.
std::vector<double> values_of(const Matrix& x, int64_t batch);

inline double rounded(double value, DataType type) {
  return detail::with_element(type, [&]<class T>(T) -> double { return static_cast<T>(value); });
}

}  // namespace tegula::test
