// tcgen05.mma and its commit.
//
// The product is made at issue. Its operands count as being read, and its sums as being written,
// until a commit after it ends. That happens only when a thread waits on the commit's barrier.
#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>

#include "backends/emulator/cluster.hpp"
#include "backends/emulator/instructions.hpp"
#include "backends/emulator/tcgen05_descriptors.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::emulated::Tcgen05Mma;

int first_rank(const Thread& thread, int blocks) { return thread.position.rank / blocks * blocks; }

// Adds a * b to the columns from `first_column`. Both have one row for each K.
template <class Term>
void accumulate(TensorMemory& memory, int first_column, const std::vector<float>& a,
                const std::vector<float>& b, bool is_integer) {
  constexpr int width = 8;
  const size_t k = a.size() / TensorMemory::lanes;
  const size_t n = b.size() / k;
  for (int lane = 0; lane < TensorMemory::lanes; ++lane) {
    uint32_t* const sums = memory.cells(lane, first_column);
    for (size_t first = 0; first < n; first += width) {
      std::array<Term, width> terms = {};
      for (size_t i = 0; i < k; ++i) {
#pragma GCC unroll 8
        for (int column = 0; column < width; ++column)
          terms[column] += Term{a[i * TensorMemory::lanes + lane]} * b[i * n + first + column];
      }
      for (int column = 0; column < width; ++column) {
        uint32_t& sum = sums[first + column];
        sum = is_integer ? sum + static_cast<int32_t>(terms[column])
                         : std::bit_cast<uint32_t>(
                               static_cast<float>(std::bit_cast<float>(sum) + terms[column]));
      }
    }
  }
}

void tcgen05_mma(const Tcgen05Mma& own) {
  const Thread& thread = running_with_tcgen05("tcgen05.mma", own.blocks);
  const Tcgen05Operands operands = decode(own);
  if (TensorMemory::lane_of(own.d) != 0) {
    report("illegal instruction: the sums of a tcgen05.mma start at lane 0, not {}.",
           TensorMemory::lane_of(own.d));
  }
  TensorMma mma = {.origin = origin_here(),
                   .first_rank = first_rank(thread, own.blocks),
                   .blocks = own.blocks,
                   .columns = {TensorMemory::column_of(own.d), own.blocks * operands.b.extent},
                   .operands = {}};
  const auto block_of = [&](int index) -> Block& {
    return block_at(SharedMemory::at_rank(0, mma.first_rank + index), "a tcgen05.mma");
  };
  const auto read = [&](SharedMatrix matrix, int index) {
    matrix.start = SharedMemory::at_rank(matrix.start, mma.first_rank + index);
    return begin_reading(matrix, block_of(index).shared, AsyncReader::tcgen05_mma, thread.index,
                         mma.operands);
  };

  // Each block's rows of A meet the columns of B from every block, those of the lower rank first.
  std::vector<std::vector<float>> parts_of_b(own.blocks);
  for (int index = 0; index < own.blocks; ++index) parts_of_b[index] = read(operands.b, index);
  const auto add = own.kind == arch::MmaKind::tf32 ? accumulate<double> : accumulate<float>;
  for (int index = 0; index < own.blocks; ++index) {
    std::vector<float> a = read(operands.a, index);
    if (operands.negates) std::ranges::transform(a, a.begin(), std::negate());
    TensorMemory& memory = block_of(index).tensor_memory;
    memory.begin_write(mma.columns);
    for (int lane = 0; !own.accumulate && lane < TensorMemory::lanes; ++lane)
      std::fill_n(memory.cells(lane, mma.columns.first), mma.columns.count, 0);
    for (int part = 0; part < own.blocks; ++part) {
      add(memory, mma.columns.first + part * operands.b.extent, a, parts_of_b[part],
          own.kind == arch::MmaKind::i8);
    }
  }
  thread.block->cluster.tcgen05.uncommitted.push_back(std::move(mma));
}

// Takes out those that `is_chosen`, in their order.
template <class T, class Predicate>
std::vector<T> extract(std::vector<T>& all, Predicate is_chosen) {
  const auto chosen = std::stable_partition(all.begin(), all.end(), std::not_fn(is_chosen));
  std::vector<T> taken(std::make_move_iterator(chosen), std::make_move_iterator(all.end()));
  all.erase(chosen, all.end());
  return taken;
}

void tcgen05_commit(int blocks, SharedAddress barrier) {
  const Thread& thread = running_with_tcgen05("tcgen05.commit", blocks);
  Tcgen05Work& work = thread.block->cluster.tcgen05;
  const auto is_own = [&](const TensorMma& mma) { return mma.origin.thread == &thread; };
  TensorCommit commit = {origin_here(), extract(work.uncommitted, is_own), {}};
  for (int index = 0; index < blocks; ++index) {
    const SharedAddress address =
        SharedMemory::at_rank(barrier, first_rank(thread, blocks) + index);
    check_mbarrier(block_at(address, "a tcgen05.commit"), address);
    commit.barriers.push_back(address);
  }
  work.commits.push_back(std::move(commit));
}

void finish(Cluster& cluster, const TensorCommit& commit) {
  const auto block_of = [&](SharedAddress address) -> Block& {
    return cluster.blocks[SharedMemory::rank_of(address)];
  };
  const uint64_t time = ++cluster.tcgen05.clock;
  for (const TensorMma& mma : commit.mmas) {
    for (const SharedAddress chunk : mma.operands)
      block_of(chunk).shared.end_read(chunk, AsyncReader::tcgen05_mma);
    for (int index = 0; index < mma.blocks; ++index)
      cluster.blocks[mma.first_rank + index].tensor_memory.end_write(mma.columns, time);
  }
  for (const SharedAddress barrier : commit.barriers) deliver_arrival(block_of(barrier), barrier);
}

// Its barrier in that block, or null.
const SharedAddress* barrier_in(const Block& block, const TensorCommit& commit) {
  const auto found =
      std::ranges::find(commit.barriers, block.threads[0].position.rank, SharedMemory::rank_of);
  return found != commit.barriers.end() ? &*found : nullptr;
}

}  // namespace

bool finish_awaited_commit(Block& block) {
  std::vector<TensorCommit>& commits = block.cluster.tcgen05.commits;
  const auto awaited = std::ranges::find_if(commits, [&](const TensorCommit& commit) {
    const SharedAddress* barrier = barrier_in(block, commit);
    return barrier != nullptr && !block.mbarriers.at(*barrier).waiting.empty();
  });
  if (awaited == commits.end()) return false;
  // A thread's commits end in order, so this may be an earlier one, which brings that one nearer.
  const auto oldest = std::ranges::find(commits, awaited->origin.thread,
                                        [](const TensorCommit& one) { return one.origin.thread; });
  finish(block.cluster, *oldest);
  commits.erase(oldest);
  return true;
}

void check_tcgen05_at_exit(const Block& block) {
  for (const TensorCommit& commit : block.cluster.tcgen05.commits) {
    if (barrier_in(block, commit) == nullptr) continue;
    report_from(commit.origin,
                fmt::format("access to a block that has exited: rank {} ends before this "
                            "tcgen05.commit has arrived on its barrier.\n"
                            "  A block waits for every commit that signals it.",
                            block.threads[0].position.rank));
  }
}

void add_tcgen05_instructions(Machine& machine) {
  machine.tcgen05_mma = tcgen05_mma;
  machine.tcgen05_commit = tcgen05_commit;
}

}  // namespace tegula::backends::emulator
