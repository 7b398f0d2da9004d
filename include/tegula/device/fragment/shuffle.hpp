#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::fragment {

// 1, 2, 4, 8 or 16 bytes, which move as one.
template <int Bytes>
TEGULA_HOST_DEVICE auto bits_of_size() {
  if constexpr (Bytes == 1) return uint8_t{};
  if constexpr (Bytes == 2) return uint16_t{};
  if constexpr (Bytes == 4) return uint32_t{};
  if constexpr (Bytes == 8) return uint64_t{};
  if constexpr (Bytes == 16) return Vector<uint32_t, 4>{};
}

template <int Bytes>
using Bits = decltype(bits_of_size<Bytes>());

// That lane's value, of up to 8 bytes.
template <class T>
TEGULA_DEVICE T shuffled(const T& value, int source_lane) {
  const uint64_t own = detail::bit_cast<Bits<sizeof(T)>>(value);
  uint64_t bits = arch::shuffle(static_cast<uint32_t>(own), source_lane);
  if constexpr (sizeof(T) == 8) bits |= uint64_t{arch::shuffle(own >> 32, source_lane)} << 32;
  return detail::bit_cast<T>(static_cast<Bits<sizeof(T)>>(bits));
}

}  // namespace tegula::fragment
