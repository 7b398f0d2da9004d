// Moves a tile's elements from one layout to another.
#pragma once

#include <tegula/device/tile/layout.hpp>
#include <tegula/device/tile/order.hpp>

namespace tegula::tile::detail {

// The start of shared memory, through which threads trade elements.
struct Scratch {
  static constexpr int bytes = 16384;

  // Every holder calls write(start), then read(start), which sees all that was written.
  template <class Write, class Read>
  TEGULA_DEVICE static void trade(Write write, Read read) {
    close_store();  // which is staged in the same place
    write(arch::shared_memory());
    sync_holders();
    read(arch::shared_memory());
    sync_holders();
  }
};

// Where an element lies in scratch memory. Folding the high bits of its number onto the low ones
// spreads rows and columns alike over the banks. It is linear: place(a ^ b) == place(a) ^ place(b).
template <class T>
TEGULA_DEVICE constexpr uint32_t place(uint32_t element) {
  constexpr uint32_t bank_mask = swizzle_bytes - detail::max<uint32_t>(sizeof(T), 4);
  const uint32_t byte = element * sizeof(T) % Scratch::bytes;
  return byte ^ ((byte >> 5 ^ byte >> 10) & bank_mask);
}

// Calls visit(register, place) for those of this thread's elements that are in the given pass.
template <class T, Layout L, class Visit>
TEGULA_DEVICE void for_each_in_pass(int pass, Visit visit) {
  constexpr int count = L.registers.count();
  constexpr int per_pass = Scratch::bytes / sizeof(T);
  const int first = first_element<L>();
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) {
    const int offset = spread<L.registers>(i);
    if (static_cast<uint32_t>(first | offset) / per_pass == pass) {
      visit(i, place<T>(first) ^ place<T>(offset));
    }
  }
}

TEGULA_HOST_DEVICE constexpr bool can_exchange(Layout from, Layout to) {
  return from.threads == to.threads || from.block_weights() == 0 ||
         from.block_weights() == to.block_weights();
}

// The elements go through scratch memory. Of the threads that differ only in `CopyBits` the first
// writes, and it writes the registers i for which is_sent(i) holds.
template <Dims D, Layout From, Layout To, int CopyBits, class T, int FromCount, int ToCount,
          class IsSent>
TEGULA_DEVICE void send(const T (&from)[FromCount], T (&to)[ToCount], IsSent is_sent) {
  constexpr int passes = ceil_div(D.size() * sizeof(T), Scratch::bytes);
  TEGULA_UNROLL
  for (int pass = 0; pass < passes; ++pass) {
    Scratch::trade(
        [&](arch::SharedAddress start) {
          if ((arch::thread_index() & CopyBits) != 0) return;
          for_each_in_pass<T, From>(pass, [&](int i, uint32_t at) {
            if (is_sent(i)) arch::store_shared(start + at, from[i]);
          });
        },
        [&](arch::SharedAddress start) {
          for_each_in_pass<T, To>(
              pass, [&](int i, uint32_t at) { to[i] = arch::load_shared<T>(start + at); });
        });
  }
}

template <Dims D, Layout From, Layout To, class T, int FromCount, int ToCount>
TEGULA_DEVICE void exchange(const T (&from)[FromCount], T (&to)[ToCount]) {
  if constexpr (From.threads == To.threads) {
    TEGULA_UNROLL
    for (int i = 0; i < ToCount; ++i) {
      to[i] = from[spread<source_registers(To.registers, From.registers)>(i)];
    }
  } else {
    static_assert(can_exchange(From, To),
                  "The blocks of a cluster hold different rows of this tile, and cannot trade "
                  "them. Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");
    constexpr int copy_bits = From.threads.copy_bits();
    send<D, From, To, copy_bits>(from, to, [](int) { return true; });
  }
}

// The value that another lane of this warp has.
template <class T>
TEGULA_DEVICE T from_lane(T value, int lane) {
  if constexpr (sizeof(T) < sizeof(uint32_t)) {
    using Bits = conditional<sizeof(T) == 1, uint8_t, uint16_t>;
    return bit_cast<T>(static_cast<Bits>(arch::shuffle(bit_cast<Bits>(value), lane)));
  } else {
    auto words = bit_cast<Vector<uint32_t, sizeof(T) / 4>>(value);
    TEGULA_UNROLL
    for (uint32_t& word : words.values) word = arch::shuffle(word, lane);
    return bit_cast<T>(words);
  }
}

// The first thread's value, for every thread. The producers must wait for it.
template <class T>
TEGULA_DEVICE T as_scalar(T own) {
  if (!has_producer()) return from_lane(own, 0);
  const arch::SharedAddress mailbox = arch::shared_memory() + mailbox_offset;
  if (arch::thread_index() == 0) arch::store_shared(mailbox, own);
  sync_with_producer();
  const T first = arch::load_shared<T>(mailbox);
  sync_with_producer();
  return first;
}

}  // namespace tegula::tile::detail
