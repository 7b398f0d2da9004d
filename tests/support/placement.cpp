#include "support/placement.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include <fmt/core.h>

namespace tegula::test {

std::string to_string(const Placement& p) {
  return fmt::format("{{{}, {}, {}, {}, {}, {}, {}, {}}}", p.column_major, p.pitch_multiple,
                     p.padding, p.offset, p.step, p.broadcast, p.single, p.end_to_end);
}

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

Matrix Placer::add(DataType type, int64_t batch, int64_t rows, int64_t columns,
                   const Placement& placement) {
  constexpr int64_t guard_bytes = 1024;
  constexpr int64_t alignment = 16;
  if (placement.single) batch = 1;
  const int64_t lines = placement.column_major ? columns : rows;
  const int64_t length = (placement.column_major ? rows : columns) * std::abs(placement.step);
  const int64_t pitch = detail::round_up(length, placement.pitch_multiple) + placement.padding;
  const int64_t batch_stride =
      placement.broadcast ? 0 : (lines + (placement.end_to_end ? 0 : 1)) * pitch;
  const int64_t first = placement.offset + (placement.step < 0 ? length : 0);
  const auto reach = [](int64_t extent, int64_t stride) {
    return std::max<int64_t>(extent - 1, 0) * std::max<int64_t>(stride, 0);
  };
  const int64_t last = first + reach(batch, batch_stride) + reach(lines, pitch) +
                       reach(placement.column_major ? rows : columns, placement.step);
  const int64_t used = detail::round_up((last + 1) * size_of(type), alignment);
  bytes_ += detail::round_up(guard_bytes + used, static_cast<int64_t>(page_bytes()));
  const uintptr_t address = start_ + bytes_ - used + first * size_of(type);
  unused_pages_.push_back(std::bit_cast<void*>(start_ + bytes_));
  bytes_ += page_bytes();
  return {.data = std::bit_cast<void*>(address),
          .type = type,
          .rows = rows,
          .columns = columns,
          .row_stride = placement.column_major ? placement.step : pitch,
          .column_stride = placement.column_major ? pitch : placement.step,
          .batch = batch,
          .batch_stride = batch_stride};
}

void erase(const Matrix& x) {
  for_each_index(
      x, [&](const Index& at) { std::fill_n(address_of(x, at), size_of(x.type), guard_byte); });
}

std::vector<double> values_of(const Matrix& x, int64_t batch) {
  std::vector<double> values;
  values.reserve(x.rows * x.columns);
  for_each_index(x.batched(1, 0), [&](const Index& at) {
    values.push_back(read(x, {batch, at.row, at.column}));
  });
  return values;
}

}  // namespace tegula::test
