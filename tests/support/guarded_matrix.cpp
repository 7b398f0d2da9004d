#include "support/guarded_matrix.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <fmt/core.h>

namespace tegula::test {
namespace {

constexpr int64_t guard_elements = 256;
constexpr std::byte nan_byte{0xff};

using detail::with_element;

}  // namespace

std::string to_string(const Placement& p) {
  return fmt::format("{{{}, {}, {}, {}, {}, {}}}", p.column_major, p.pitch_multiple, p.padding,
                     p.offset, p.step, p.broadcast);
}

double rounded(double value, DataType type) {
  return with_element(type, [&]<class T>(T) -> double { return static_cast<T>(value); });
}

GuardedMatrix::GuardedMatrix(Device device, DataType type, int64_t batch, int64_t rows,
                             int64_t columns, const Placement& placement)
    : device_(device) {
  const int64_t lines = placement.column_major ? columns : rows;
  const int64_t length = (placement.column_major ? rows : columns) * std::abs(placement.step);
  const int64_t pitch = detail::round_up(length, placement.pitch_multiple) + placement.padding;
  const int64_t batch_stride = placement.broadcast ? 0 : (lines + 1) * pitch;
  origin_ = guard_elements + placement.offset + (placement.step < 0 ? length : 0);
  host_.assign((origin_ + batch * batch_stride + lines * pitch + guard_elements) * size_of(type),
               nan_byte);
  memory_.emplace(device, host_);
  view_ = {.data = memory_->data() + origin_ * size_of(type),
           .type = type,
           .rows = rows,
           .columns = columns,
           .row_stride = placement.column_major ? placement.step : pitch,
           .column_stride = placement.column_major ? pitch : placement.step,
           .batch = batch,
           .batch_stride = batch_stride};
}

int64_t GuardedMatrix::index(int64_t batch, int64_t row, int64_t column) const {
  return origin_ + batch * view_.batch_stride + row * view_.row_stride +
         column * view_.column_stride;
}

void GuardedMatrix::for_each_index(const std::function<void(int64_t)>& visit) const {
  for (int64_t batch = 0; batch < view_.batch; ++batch) {
    for (int64_t row = 0; row < view_.rows; ++row) {
      for (int64_t column = 0; column < view_.columns; ++column) visit(index(batch, row, column));
    }
  }
}

void GuardedMatrix::fill(const std::function<double()>& next) {
  with_element(view_.type, [&]<class T>(T) {
    for_each_index([&](int64_t i) {
      const auto value = static_cast<T>(next());
      std::memcpy(&host_[i * sizeof(T)], &value, sizeof(T));
    });
  });
  upload();
}

void GuardedMatrix::upload() { detail::copy(device_, memory_->data(), host_.data(), host_.size()); }

void GuardedMatrix::download() { host_ = memory_->read(); }

std::vector<double> GuardedMatrix::values(int64_t batch) const {
  std::vector<double> values;
  values.reserve(view_.rows * view_.columns);
  with_element(view_.type, [&]<class T>(T value) {
    for (int64_t row = 0; row < view_.rows; ++row) {
      for (int64_t column = 0; column < view_.columns; ++column) {
        std::memcpy(&value, &host_[index(batch, row, column) * sizeof(T)], sizeof(T));
        values.push_back(value);
      }
    }
  });
  return values;
}

bool GuardedMatrix::guards_are_intact() const {
  std::vector<std::byte> rest = host_;
  const int bytes = size_of(view_.type);
  for_each_index([&](int64_t i) { std::fill_n(&rest[i * bytes], bytes, nan_byte); });
  return std::ranges::all_of(rest, [](std::byte byte) { return byte == nan_byte; });
}

}  // namespace tegula::test
