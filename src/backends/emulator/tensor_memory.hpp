// A block's tensor memory, which knows what is allocated and who is reading and writing it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/emulator/report.hpp"

namespace tegula::backends::emulator {

struct ColumnRange {
  int first;
  int count;

  int end() const { return first + count; }

  bool operator==(const ColumnRange&) const = default;
};

// What a thread's fences have yet to cover. Times are those of Tcgen05Work::clock.
struct TensorAccesses {
  std::vector<ColumnRange> loads;  // since its last fence before a sync
  uint64_t fenced_after_sync = 0;
};

// Each member reports an access that breaks a rule, as the running thread's.
class TensorMemory {
 public:
  static constexpr int lanes = 128;
  static constexpr int columns = 512;

  struct Allocation {
    ColumnRange range;
    Origin origin;
  };

  static constexpr int lane_of(uint32_t address) { return static_cast<int>(address >> 16); }

  static constexpr int column_of(uint32_t address) { return static_cast<int>(address & 0xffff); }

  // Returns the first column.
  int allocate(int count);

  void finish_allocating() { may_allocate_ = false; }

  void free(ColumnRange range);

  std::span<const Allocation> allocations() const { return allocations_; }

  // Reports columns that the running thread may not free, by whichever block of a pair.
  void check_unused(ColumnRange range);

  // A tcgen05.mma, from its issue to its commit's end.
  void begin_write(ColumnRange range);
  void end_write(ColumnRange range, uint64_t time);

  // One thread's load, up to its fence.
  void begin_read(ColumnRange range);
  void end_read(ColumnRange range, uint64_t time);

  uint32_t* cells(int lane, int column) { return &cells_[lane * columns + column]; }

 private:
  struct Column {
    int writers = 0;
    int readers = 0;
    uint64_t written = 0;
    uint64_t read = 0;
  };

  std::span<Column> allocated(ColumnRange range, const char* access);
  void check_unread(ColumnRange range, const char* access);

  // These two stay empty until the first allocation.
  std::vector<uint32_t> cells_;
  std::vector<Column> columns_;
  std::vector<Allocation> allocations_;
  int last_count_ = columns;
  bool may_allocate_ = true;
};

// The running thread, after a report if its device has no tcgen05, or if `blocks` (the cta_group)
// does not suit the kernel and its cluster. It is 0 for an instruction that has none.
Thread& running_with_tcgen05(const char* instruction, int blocks = 0);

}  // namespace tegula::backends::emulator
