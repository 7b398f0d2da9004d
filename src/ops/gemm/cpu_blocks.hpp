// How the CPU cuts a product into blocks of D, for its threads to take.
#pragma once

#include <algorithm>
#include <vector>

#include <tegula/gemm.hpp>

namespace tegula::ops {

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }

  template <class Visit>
  void for_each_part(int64_t size, Visit visit) const {
    for (int64_t at = begin; at < end; at += size) visit(Range{at, std::min(at + size, end)});
  }
};

// The same part of some matrices of a batch, or a part of one group.
struct CpuBlock {
  Range entries;
  Range rows;
  Range columns;
  Range depth;
};

struct CpuBlocks {
  std::vector<CpuBlock> blocks;
  int64_t end_row;  // of the last group, or M
  int64_t threads;
};

int64_t most_cpu_threads();

// The blocks depend on the arguments alone, so the result is the same on any number of threads.
CpuBlocks cpu_blocks_of(const GemmArgs& args);

// All of D, over parts of K. There are none unless that is better than the `usual` blocks.
CpuBlocks cpu_blocks_along_k(const GemmArgs& args, const CpuBlocks& usual);

}  // namespace tegula::ops
