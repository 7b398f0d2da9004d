// Asynchronous instructions between their issue and their end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "backends/emulator/report.hpp"
#include "backends/emulator/shared_memory.hpp"
#include "backends/emulator/tensor_memory.hpp"

namespace tegula::backends::emulator {

// One thread's view of a queue whose entries are committed, and waited for, in groups.
class CommitGroups {
 public:
  // Returns the entry's number, counted from 0.
  uint64_t issue() { return issued_++; }

  void commit() { ends_.push_back(issued_); }

  // Finishes all but the last `pending` groups.
  void wait(size_t pending) {
    if (ends_.size() <= pending) return;
    finished_ = ends_[ends_.size() - pending - 1];
    ends_.erase(ends_.begin(), ends_.end() - static_cast<ptrdiff_t>(pending));
  }

  uint64_t finished() const { return finished_; }

  size_t unfinished() const { return issued_ - finished_; }

 private:
  uint64_t issued_ = 0;
  uint64_t finished_ = 0;
  std::vector<uint64_t> ends_;
};

// One chunk on its way between global and shared memory. Only its first `bytes` are in global
// memory: a load fills the rest with zeros, and a store drops it.
struct ChunkCopy {
  SharedAddress shared;
  uint32_t bytes;
  std::byte* global;
  uint32_t size = chunk_bytes;  // cp.async can also copy one word
};

struct TmaCopy {
  std::vector<ChunkCopy> chunks;
  uint32_t swizzle_bytes;
  SharedAddress barrier;  // of a load
  Origin origin;
  bool rounds_to_tf32;  // as it loads
  // For the cp.asyncs that a thread has tied to a barrier. They count as one byte there.
  std::optional<int> copying_thread = {};
};

inline constexpr int warpgroup_threads = 128;

struct WgmmasInFlight {
  // The chunks that each unfinished wgmma reads, oldest first.
  std::deque<std::vector<SharedAddress>> operands;
  uint64_t issued = 0;
  // Each thread's first accumulator after each recent wgmma; see wgmma.cpp.
  std::vector<std::array<float, warpgroup_threads>> withheld;
};

// A tcgen05.mma that no commit has ended yet.
struct TensorMma {
  Origin origin;
  int first_rank;  // of the blocks whose tensor memory it writes
  int blocks;
  ColumnRange columns;
  std::vector<SharedAddress> operands;  // the chunks that it reads, in all those blocks
};

struct TensorCommit {
  Origin origin;
  std::vector<TensorMma> mmas;  // those that its thread issued since the commit before
  std::vector<SharedAddress> barriers;
};

// Of a whole cluster, since a pair's instructions reach two blocks.
struct Tcgen05Work {
  int blocks = 0;  // the cta_group that the kernel has used, or 0
  // Counts the events that fences must follow.
  uint64_t clock = 0;
  std::vector<TensorMma> uncommitted;
  std::vector<TensorCommit> commits;  // oldest first
};

}  // namespace tegula::backends::emulator
