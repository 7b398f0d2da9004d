// wgmma, with B in shared memory, and A there too or in registers.
//
// The product is made at issue, while its operands count as being read until a wait finishes it.
// Kernels copy accumulators by value, so no pointer to them outlives a call. Instead the first
// accumulator is withheld: it holds a signalling NaN with the wgmma's number, which the next wgmma
// or wgmma_collect trades for the value. A result used too early therefore shows as NaN.
#include <algorithm>
#include <bit>
#include <optional>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"
#include "backends/emulator/shared_matrix.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::emulated::Wgmma;

constexpr int m = 64;
constexpr int most_n = 256;

constexpr uint32_t ticket_mark = 0xffa00000;
constexpr uint32_t ticket_numbers = 0x001fffff;
// A ticket older than this many wgmmas stays NaN.
constexpr uint64_t remembered_wgmmas = 1 << 16;

Thread& running_with_wgmma() {
  return running_with(&plan::DeviceDescription::has_wgmma, "wgmma", "sm_90a");
}

Warpgroup& warpgroup_of(const Thread& thread) {
  return thread.block->warpgroups[thread.index / warpgroup_threads];
}

// The number of the wgmma that left this ticket, if it is one.
std::optional<uint64_t> ticket_in(float value, const WgmmasInFlight& wgmmas) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & ~ticket_numbers) != ticket_mark) return std::nullopt;
  const uint64_t age = (wgmmas.issued - 1 - bits) & ticket_numbers;
  if (age >= wgmmas.withheld.size()) return std::nullopt;
  return wgmmas.issued - 1 - age;
}

float& withheld_value(const Thread& thread, uint64_t number) {
  return warpgroup_of(thread)
      .wgmmas.withheld[number % remembered_wgmmas][thread.index % warpgroup_threads];
}

// Returns an operand of `extent` along M or N, with one row for each K, and notes its chunks.
std::vector<float> read_operand(const Thread& thread, DataType type,
                                arch::MatrixDescriptor descriptor, bool transposed, int extent,
                                std::vector<SharedAddress>& chunks) {
  const auto field = [&](int first_bit) {
    return static_cast<uint32_t>(descriptor.bits >> first_bit & 0x3fff) * chunk_bytes;
  };
  const SharedMatrix matrix = {
      .type = type,
      .extent = extent,
      .transposed = transposed,
      .start = SharedMemory::at_rank(field(0), thread.position.rank),
      .leading_bytes = field(16),
      .stride_bytes = field(32),
      .row_bytes = std::array{unswizzled, 128U, 64U, 32U}[descriptor.bits >> 62]};
  return begin_reading(matrix, thread.block->shared, AsyncReader::wgmma, thread.index, chunks);
}

// The same for an A in registers. Warp w has the rows from 16w, and its lane 4r + c holds the c-th
// register's worth of K of rows r and r + 8, then the (c + 4)-th of both.
std::vector<float> read_registers(std::span<const Thread> threads, DataType type) {
  const size_t each = sizeof(uint32_t) / size_of(type);
  std::vector<float> values(size_t{k_bytes} / size_of(type) * m);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    std::array<float, 8> own;
    decode_elements(type, operands_of<Wgmma>(threads[thread]).a_registers,
                    static_cast<int>(4 * each), own.data());
    const size_t row = thread / 32 * 16 + thread % 32 / 4;
    for (size_t i = 0; i < 4 * each; ++i) {
      const size_t k = (thread % 4 + i / each / 2 * 4) * each + i % each;
      values[k * m + row + i / each % 2 * 8] = own[i];
    }
  }
  return values;
}

template <class Term>
void add_to(float& sum, Term term, DataType input) {
  sum = input != DataType::i8
            ? static_cast<float>(sum + term)
            : std::bit_cast<float>(std::bit_cast<uint32_t>(sum) + static_cast<int32_t>(term));
}

// Warp w has the rows from 16w. Of each 8 columns, its lane 4r + c holds 2c and 2c + 1 of row r,
// then the same two of row r + 8.
template <class Term>
void accumulate_product(std::span<const Thread> threads, const std::vector<float>& a,
                        const std::vector<float>& b, int n, DataType input) {
  constexpr int width = 8;
  const size_t k = a.size() / m;
  for (int first_row = 0; first_row < m / 2; ++first_row) {
    const int row = first_row / 8 * 16 + first_row % 8;
    const std::span<const Thread> holders = threads.subspan(static_cast<size_t>(first_row) * 4, 4);
    for (int first = 0; first < n; first += width) {
      std::array<Term, width> upper = {};
      std::array<Term, width> lower = {};
      for (size_t i = 0; i < k; ++i) {
#pragma GCC unroll 8
        for (int column = 0; column < width; ++column) {
          upper[column] += Term{a[i * m + row]} * b[i * n + first + column];
          lower[column] += Term{a[i * m + row + 8]} * b[i * n + first + column];
        }
      }
      for (size_t c = 0; c < holders.size(); ++c) {
        float* d = operands_of<Wgmma>(holders[c]).d + first / 2;
        add_to(d[0], upper[2 * c], input);
        add_to(d[1], upper[2 * c + 1], input);
        add_to(d[2], lower[2 * c], input);
        add_to(d[3], lower[2 * c + 1], input);
      }
    }
  }
}

bool same_instruction(const Wgmma& x, const Wgmma& y) {
  return x.type == y.type && x.b_type == y.b_type && x.n == y.n && x.transpose_a == y.transpose_a &&
         x.transpose_b == y.transpose_b && x.a.bits == y.a.bits && x.b.bits == y.b.bits &&
         x.accumulate == y.accumulate && (x.a_registers == nullptr) == (y.a_registers == nullptr);
}

// Called by the last of the warpgroup's threads to arrive.
void execute(const Thread& thread, const Wgmma& own) {
  const std::span<const Thread> threads(&thread - thread.index % warpgroup_threads,
                                        warpgroup_threads);
  for (const Thread& other : threads) {
    if (same_instruction(own, operands_of<Wgmma>(other))) continue;
    report("divergent warpgroup: thread {} gives this wgmma other descriptors or flags.",
           other.index);
  }
  WgmmasInFlight& wgmmas = warpgroup_of(thread).wgmmas;
  std::vector<SharedAddress>& chunks = wgmmas.operands.emplace_back();
  chunks.reserve((m + most_n) * k_bytes / chunk_bytes);
  const auto a = own.a_registers != nullptr
                     ? read_registers(threads, own.type)
                     : read_operand(thread, own.type, own.a, own.transpose_a, m, chunks);
  const auto b = read_operand(thread, own.b_type, own.b, own.transpose_b, own.n, chunks);
  // On the hardware only a sum can overflow, not a product, and split floats depend on that.
  const auto accumulate =
      size_of(own.type) == 4 ? accumulate_product<double> : accumulate_product<float>;
  accumulate(threads, a, b, own.n, own.type);
  if (wgmmas.issued++ < remembered_wgmmas) wgmmas.withheld.emplace_back();
}

// Returns whether d held a ticket.
bool redeem_tickets(const Thread& thread, std::span<float> d, bool needs_finished) {
  const WgmmasInFlight& wgmmas = warpgroup_of(thread).wgmmas;
  bool found = false;
  // Every wgmma has a multiple of four accumulators.
  for (size_t i = 0; i < d.size(); i += 4) {
    const std::optional<uint64_t> number = ticket_in(d[i], wgmmas);
    if (!number) continue;
    if (needs_finished && *number >= thread.wgmma_groups.finished()) {
      report(
          "missing wait: accumulators are collected while their wgmma is unfinished.\n"
          "  Call wgmma_commit(), then a wgmma_wait that covers its group.");
    }
    d[i] = withheld_value(thread, *number);
    found = true;
  }
  return found;
}

void wgmma(const Wgmma& own) {
  Thread& thread = running_with_wgmma();
  const std::span<float> d(own.d, own.n / 2);
  if (size_of(own.type) != 2 && (own.transpose_a || own.transpose_b)) {
    report("illegal instruction: wgmma transposes only 16-bit types.");
  }
  if (!redeem_tickets(thread, own.type == DataType::i8 ? d.first(1) : d, false) &&
      thread.needs_wgmma_fence) {
    report(
        "missing fence: no wgmma_fence() stands between other uses of the accumulators and "
        "this wgmma.");
  }
  if (!own.accumulate) std::ranges::fill(d, 0.0F);

  Warpgroup& group = warpgroup_of(thread);
  const uint64_t number = thread.wgmma_groups.issue();
  thread.operands = &own;
  if (++group.arrived == warpgroup_threads) {
    execute(thread, own);
    group.arrived = 0;
    group.waiting.wake_all();
  }
  thread.wait_until(
      group.waiting, [&] { return group.wgmmas.issued > number; },
      [&] {
        return fmt::format(
            "waiting in a wgmma, which {} of the warpgroup's {} threads have reached",
            group.arrived, warpgroup_threads);
      });
  withheld_value(thread, number) = d[0];
  d[0] = std::bit_cast<float>(static_cast<uint32_t>(ticket_mark | (number & ticket_numbers)));
}

// A wgmma ends for the whole warpgroup at once, so one thread may release its operands.
void wgmma_wait(int pending) {
  Thread& thread = running_with_wgmma();
  thread.wgmma_groups.wait(pending);
  WgmmasInFlight& wgmmas = warpgroup_of(thread).wgmmas;
  const auto is_unfinished = [&] {
    return wgmmas.issued - wgmmas.operands.size() < thread.wgmma_groups.finished();
  };
  if (is_unfinished()) thread.wait_as_long_as_possible();
  while (is_unfinished()) {
    for (const SharedAddress chunk : wgmmas.operands.front()) {
      thread.block->shared.end_read(chunk, AsyncReader::wgmma);
    }
    wgmmas.operands.pop_front();
  }
}

void wgmma_collect(float* d, int count) {
  Thread& thread = running_thread();
  if (redeem_tickets(thread, {d, d + count}, true)) thread.needs_wgmma_fence = true;
}

}  // namespace

void check_wgmmas_at_exit(const Thread& thread) {
  if (thread.wgmma_groups.unfinished() == 0) return;
  report_from({&thread, {}},
              "missing wait: the thread exits with an unfinished wgmma.\n"
              "  Call wgmma_commit() and wgmma_wait<0>() first.");
}

void add_wgmma_instructions(Machine& machine) {
  machine.wgmma_fence = [] { running_with_wgmma().needs_wgmma_fence = false; };
  machine.wgmma = wgmma;
  machine.wgmma_commit = [] { running_with_wgmma().wgmma_groups.commit(); };
  machine.wgmma_wait = wgmma_wait;
  machine.wgmma_collect = wgmma_collect;
}

}  // namespace tegula::backends::emulator
