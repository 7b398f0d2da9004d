// Makes any kernel callable as a launch calls it: with a pointer to each of its parameters.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>

namespace tegula::arch::emulated {

// The caller's copy of an argument need not be aligned, nor its type have a default constructor.
template <class T>
struct Argument {
  explicit Argument(const void* source) { __builtin_memcpy(bytes, source, sizeof(T)); }

  const T& value() const { return *reinterpret_cast<const T*>(bytes); }

  alignas(T) char bytes[sizeof(T)];
};

template <auto Kernel, class Signature = decltype(Kernel)>
struct Entry {
  static_assert(sizeof(Signature) == 0, "The entry must name a kernel, which returns void.");
};

template <auto Kernel, class... Parameters, bool Noexcept>
struct Entry<Kernel, void (*)(Parameters...) noexcept(Noexcept)> {
  // Only braces evaluate arguments from left to right, so a constructor makes the call.
  explicit Entry(const Argument<Parameters>&... arguments) { Kernel(arguments.value()...); }

  static void run_thread([[maybe_unused]] void** arguments) {
    Entry{Argument<Parameters>(*arguments++)...};
  }

  // The last element keeps the array from being empty.
  static constexpr int sizes[] = {sizeof(Parameters)..., 0};

  static constexpr Exports exports(const char* name) {
    return {name, &machine, run_thread, sizes, sizeof...(Parameters)};
  }
};

}  // namespace tegula::arch::emulated

// The compiler calls these before each store through a pointer, save those of arch::store_global.
#ifdef TEGULA_WATCHES_STORES
#define TEGULA_WATCH(size)                                                                \
  extern "C" __attribute__((no_sanitize("kernel-address"),                                \
                            noinline)) void __asan_store##size##_noabort(void* address) { \
    tegula::arch::emulated::machine->check_scalar_store(address);                         \
  }
TEGULA_WATCH(1)
TEGULA_WATCH(2)
TEGULA_WATCH(4)
TEGULA_WATCH(8)
TEGULA_WATCH(16)
#undef TEGULA_WATCH

extern "C" __attribute__((no_sanitize("kernel-address"), noinline)) void __asan_storeN_noabort(
    void* address, long /*bytes*/) {
  tegula::arch::emulated::machine->check_scalar_store(address);
}

extern "C" void __asan_handle_no_return() {}
#endif

#define TEGULA_EXPORT_KERNEL(...)                        \
  extern "C" __attribute__((visibility("default")))      \
  const tegula::arch::emulated::Exports tegula_exports = \
      tegula::arch::emulated::Entry<&__VA_ARGS__>::exports(#__VA_ARGS__);
