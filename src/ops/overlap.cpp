#include "ops/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <memory_resource>
#include <vector>

namespace tegula::ops {
namespace {

// The numbers stride * i, for i from 0 to `last`.
struct Term {
  int64_t stride = 0;
  int64_t last = 0;
};

Term byte_term(const Region& region, const Region::Axis& axis) {
  return axis.extent > 1 ? Term{axis.stride * region.element_bytes, axis.extent - 1} : Term{};
}

std::array<Region::Axis, 3> axes_of(const ConstMatrix& matrix) {
  return {{{matrix.batch, matrix.batch_stride},
           {matrix.rows, matrix.row_stride},
           {matrix.columns, matrix.column_stride}}};
}

ByteSpan byte_span(const Region& region) {
  ByteSpan span = {0, region.element_bytes};
  for (const Region::Axis& axis : region.axes) {
    const Term term = byte_term(region, axis);
    (term.stride < 0 ? span.begin : span.end) += term.stride * term.last;
  }
  return span;
}

// Asks whether one number from each term can add up to a target.
class Equation {
 public:
  explicit Equation(int64_t target) : target_(target) {}

  void add(Term term) {
    if (term.stride == 0 || term.last <= 0) return;
    // Counting a term from its other end makes its stride positive.
    if (term.stride < 0) target_ -= term.stride * term.last;
    const int64_t stride = std::abs(term.stride);
    reach_ += stride * term.last;
    const auto same = std::ranges::find(terms_, stride, &Term::stride);
    if (same == terms_.end()) return terms_.push_back({stride, term.last});
    same->last += term.last;
  }

  bool may_hold() {
    if (target_ < 0 || target_ > reach_) return false;
    std::ranges::sort(terms_, std::greater{}, &Term::stride);
    return search(0, target_, reach_);
  }

 private:
  bool search(size_t index, int64_t target, int64_t reach) {
    if (index == terms_.size()) return target == 0;
    const Term term = terms_.at(index);
    const int64_t rest = reach - term.stride * term.last;
    const int64_t least = detail::ceil_div(std::max<int64_t>(target - rest, 0), term.stride);
    for (int64_t i = least; i <= std::min(term.last, target / term.stride); ++i) {
      if (--patience_ < 0 || search(index + 1, target - i * term.stride, rest)) return true;
    }
    return false;
  }

  // Ordinary products check this at every call, and should not allocate for it.
  std::array<std::byte, 16 * sizeof(Term)> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<Term> terms_{&memory_};
  int64_t target_;
  int64_t reach_ = 0;
  int patience_ = 1 << 20;
};

}  // namespace

ConstMatrix storage_of(const ConstMatrix& matrix) {
  if (!matrix.packing) return matrix;
  const int64_t bytes =
      detail::RecordLayout{matrix.packing}.matrix_bytes(matrix.rows, matrix.columns);
  return {matrix.data, DataType::u8, 1, bytes, 0, 1, matrix.batch, matrix.batch_stride};
}

ByteSpan byte_span(const ConstMatrix& matrix) {
  return byte_span(Region{matrix.data, size_of(matrix.type), axes_of(storage_of(matrix))});
}

bool overlap(const Region& first, const Region& second) {
  const int64_t distance =
      reinterpret_cast<intptr_t>(second.data) - reinterpret_cast<intptr_t>(first.data);
  const ByteSpan near = byte_span(first);
  const ByteSpan far = byte_span(second);
  if (near.end <= distance + far.begin || distance + far.end <= near.begin) return false;

  // Some byte of an element of the first is some byte of an element of the second.
  Equation same_byte(distance + second.element_bytes - 1);
  for (const Region::Axis& axis : first.axes) same_byte.add(byte_term(first, axis));
  for (const Region::Axis& axis : second.axes)
    same_byte.add(byte_term(second, {axis.extent, axis.extent > 1 ? -axis.stride : 0}));
  same_byte.add({1, first.element_bytes + second.element_bytes - 2});
  return same_byte.may_hold();
}

bool overlap(const ConstMatrix& first, const ConstMatrix& second) {
  return overlap(Region{first.data, size_of(first.type), axes_of(storage_of(first))},
                 Region{second.data, size_of(second.type), axes_of(storage_of(second))});
}

bool overlaps_itself(const Region& region) {
  // Two elements collide. Along the first axis where they differ, call the later one the second.
  for (auto axis = region.axes.begin(); axis != region.axes.end(); ++axis) {
    const Term differing = byte_term(region, *axis);
    if (differing.last == 0) continue;
    Equation same_address(-differing.stride);
    same_address.add({differing.stride, differing.last - 1});
    for (const Region::Axis& later : std::span(axis + 1, region.axes.end())) {
      const Term term = byte_term(region, later);
      same_address.add(term);
      same_address.add({-term.stride, term.last});
    }
    if (same_address.may_hold()) return true;
  }
  return false;
}

bool overlaps_itself(const ConstMatrix& matrix) {
  return overlaps_itself(Region{matrix.data, size_of(matrix.type), axes_of(matrix)});
}

}  // namespace tegula::ops
