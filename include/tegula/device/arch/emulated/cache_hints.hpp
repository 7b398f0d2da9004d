// The emulated twin of arch/cache_hints.hpp. There is no cache, so a policy changes nothing.
#pragma once

#include <tegula/device/arch/emulated/sm80.hpp>

namespace tegula::arch {

template <class T>
T load_global(const T* address, CachePolicy /*policy*/) {
  return load_global(address);
}

template <class T>
void store_global(T* address, const T& value, CachePolicy /*policy*/) {
  store_global(address, value);
}

inline void prefetch_global(const void* /*address*/, bool /*persisting*/) {}

}  // namespace tegula::arch
