#include "ops/gemm/cpu_plain.hpp"

#include <memory>

#include "backends/cpu/workers.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/cpu_views.hpp"

namespace tegula::ops {
namespace {

using backends::cpu::DenseProduct;
using backends::cpu::share_out;

template <class T>
DenseProduct<T> part_of(const DenseProduct<T>& whole, const CpuBlock& block) {
  const auto& [entries, rows, columns, depth] = block;
  DenseProduct<T> part = whole.entry(entries.begin)
                             .part(rows.begin, columns.begin, rows.size(), columns.size())
                             .along_k(depth.begin, depth.size());
  part.batch = entries.size();
  return part;
}

// Each block has its own sums for all of D, and they are added in the blocks' order.
template <class T>
void multiply_along_k(const DenseProduct<T>& whole, const CpuBlocks& work) {
  const int64_t m = whole.d.rows;
  const int64_t n = whole.d.columns;
  const int64_t size = whole.batch * m * n;
  // Threads that wrote to one cache line would hold each other up.
  const int64_t pitch = size + 128 / int64_t{sizeof(T)};
  const auto sums = std::make_unique_for_overwrite<T[]>(work.blocks.size() * pitch);
  share_out(std::ssize(work.blocks), work.threads, [&](int64_t index) {
    DenseProduct<T> own = part_of(whole, work.blocks[index]);
    own.d = {&sums[index * pitch], m, n, n, 1, m * n};
    multiply(own);
  });
  for (int64_t index = 1; index < std::ssize(work.blocks); ++index) {
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[index * pitch + i];
  }
  const T* next = sums.get();
  for (int64_t entry = 0; entry < whole.batch; ++entry) {
    const auto d = whole.entry(entry).d;
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t column = 0; column < n; ++column) d(row, column) = *next++;
    }
  }
}

template <class T>
bool try_multiply(const GemmArgs& args) {
  const Range rows = {0, args.d.rows};
  const Range columns = {0, args.d.columns};
  const Range depth = {0, args.a.columns};
  const auto a = in_place<const T>(args.a, {0, rows, depth});
  const auto b = in_place<const T>(args.b, {0, depth, columns});
  const auto d = in_place<T>(args.d, {0, rows, columns});
  if (!a || !b || !d) return false;

  const DenseProduct<T> whole = {*a, *b, *d, false, args.d.batch};
  const CpuBlocks work = cpu_blocks_of(args);
  if (const CpuBlocks along_k = cpu_blocks_along_k(args, work); !along_k.blocks.empty()) {
    multiply_along_k(whole, along_k);
  } else {
    share_out(std::ssize(work.blocks), work.threads,
              [&](int64_t index) { multiply(part_of(whole, work.blocks[index])); });
  }
  return true;
}

}  // namespace

bool try_plain_cpu_gemm(const GemmArgs& args) {
  const bool is_plain = args.alpha == 1 && args.a.columns > 0 && !reads_c(args) &&
                        !is_gated(args) && !args.groups && !args.a_rows &&
                        args.epilogue.steps().empty() && !args.options.batch_invariant;
  return is_plain &&
         (args.a.type == DataType::f64 ? try_multiply<double>(args) : try_multiply<float>(args));
}

}  // namespace tegula::ops
