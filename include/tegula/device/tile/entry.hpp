// Turns a function on tiles into a kernel.
#pragma once

#include <tegula/device/tile/copy_feed.hpp>
#include <tegula/device/tile/ring_feed.hpp>

namespace tegula::tile {
namespace detail {

// A kernel is smaller and faster if it need not test whether TMA can describe its spans.
// tile::Kernel compiles one that does when it meets such a span.
#if defined(TEGULA_KERNEL_CHECKS_MAPS) || !defined(TEGULA_FREESTANDING)
inline constexpr bool checks_maps = true;
#else
inline constexpr bool checks_maps = false;
#endif

// How the host passes a parameter, and how it becomes what the function takes.
template <class P, bool HasRing>
struct Passing {
  static constexpr bool is_span = type_of<P>.kind == ParameterType::Kind::span;
  static constexpr bool is_mapped = HasRing && moves_by_tma(type_of<P>);
  using Stored = conditional<is_mapped, MappedSpan<P>, P>;
  static constexpr Parameter parameter = {.type = type_of<P>, .is_mapped = is_mapped};
  static_assert(type_of<P>.rank <= passed_axes,
                "A span that is a kernel's parameter has at most 4 axes. Pass a pointer and the "
                "extents, and make the span in the kernel.");

  TEGULA_DEVICE static P bind(const Stored& stored, bool reads_late, bool needs_maps) {
    const bool is_steady = reads_late && !type_of<P>.is_writable;
    if constexpr (is_mapped) {
      return stored.span.as_parameter(is_steady, &stored.map, needs_maps || stored.is_valid != 0);
    } else if constexpr (is_span) {
      return stored.as_parameter(is_steady);
    } else {
      return stored;
    }
  }
};

template <class P, bool HasRing>
struct Passing<const P&, HasRing> : Passing<P, HasRing> {};

// For a kernel with nothing to feed.
struct NoFeed {
  static constexpr int threads = tile_threads;
  static constexpr int blocks_per_sm = occupancy;
  static constexpr int shared_bytes = Scratch::bytes;

  template <class Body>
  TEGULA_DEVICE static void run(Body body) {
    body();
  }
};

TEGULA_HOST_DEVICE constexpr bool is_const_span(ParameterType type) {
  return type.kind == ParameterType::Kind::span && !type.is_writable;
}

// Whether the host can see all that may be written through it.
TEGULA_HOST_DEVICE constexpr bool shows_its_writes(ParameterType type) {
  return type.number != Number::other &&
         (type.kind != ParameterType::Kind::pointer || !type.is_writable);
}

#ifdef __CUDACC__
template <int>
struct HasEntry {
  friend __attribute__((device)) void launch_tile_functions_with_tegula_tile_kernel() {}
};
#endif

template <class P, class Runner>
using Passed = Passing<P, is_same<Runner, RingFeed>>;

template <class Runner, class... Parameters>
TEGULA_HOST_DEVICE constexpr Signature signature_of(bool reads_late, bool needs_maps) {
  static_assert(sizeof...(Parameters) <= max_parameters,
                "A tile kernel has at most 32 parameters: pass some in a struct.");
  Signature signature = {.threads = Runner::threads,
                         .shared_bytes = Runner::shared_bytes,
                         .cluster = cluster_blocks,
                         .has_ring = is_same<Runner, RingFeed>,
                         .reads_late = reads_late,
                         .needs_maps = needs_maps};
  const auto add = [&](Parameter parameter, int bytes, int alignment) {
    parameter.offset = round_up(signature.argument_bytes, alignment);
    signature.argument_bytes = parameter.offset + bytes;
    signature.parameters[signature.parameter_count++] = parameter;
  };
  (add(Passed<Parameters, Runner>::parameter, sizeof(typename Passed<Parameters, Runner>::Stored),
       alignof(typename Passed<Parameters, Runner>::Stored)),
   ...);
  signature.argument_bytes = round_up(signature.argument_bytes + 1, alignof(EncodedTensorMap));
  return signature;
}

template <auto Body, bool IsFirstForm, bool Fed, class Function = decltype(Body)>
struct Entry {
  static_assert(sizeof(Function) == 0, "A tile kernel is a function that returns void.");
};

template <auto Body, bool IsFirstForm, bool Fed, class... Parameters>
struct Entry<Body, IsFirstForm, Fed, void (*)(Parameters...) noexcept>
    : Entry<Body, IsFirstForm, Fed, void (*)(Parameters...)> {};

template <auto Body, bool IsFirstForm, bool Fed, class... Parameters>
struct Entry<Body, IsFirstForm, Fed, void (*)(Parameters...)> {
  using Runner = conditional<Fed, conditional<has_tma, RingFeed, CopyFeed>, NoFeed>;
  static constexpr bool reads_late =
      IsFirstForm && (shows_its_writes(Passed<Parameters, Runner>::parameter.type) && ...) &&
      (is_const_span(Passed<Parameters, Runner>::parameter.type) || ...);
  static constexpr bool needs_maps = IsFirstForm && !checks_maps;
  static constexpr Signature signature =
      signature_of<Runner, Parameters...>(reads_late, needs_maps);

  struct Arguments {
    alignas(EncodedTensorMap) char bytes[signature.argument_bytes];
  };

  TEGULA_DEVICE static void run(const Arguments& arguments) {
#ifdef __CUDACC__
    static_cast<void>(sizeof(HasEntry<0 * sizeof(Entry)>));
    launch_tile_functions_with_tegula_tile_kernel();
#endif
    arch::assume(is_same<Runner, RingFeed> || holds_tiles());
    if constexpr (feed != Feed::none) arch::declare_kept_words();
    if constexpr (has_form_without_feed) IsFed::set(Fed ? 1 : 0);
    start_ordering(arguments.bytes[signature.argument_bytes - 1] != 0);
    run_numbered(arguments, NumbersBelow<sizeof...(Parameters)>{});
  }

 private:
  template <int... Number>
  TEGULA_DEVICE static void run_numbered(const Arguments& arguments, Numbers<Number...>) {
    Runner::run([&]() TEGULA_INLINE_LAMBDA { Body(bound<Parameters, Number>(arguments)...); });
  }

  template <class P, int Number>
  TEGULA_DEVICE static auto bound(const Arguments& arguments) {
    using Stored = typename Passed<P, Runner>::Stored;
    constexpr int offset = signature.parameters[Number].offset;
    return Passed<P, Runner>::bind(*reinterpret_cast<const Stored*>(arguments.bytes + offset),
                                   reads_late, needs_maps);
  }
};

template <auto Body, bool IsFirstForm, bool Fed>
TEGULA_KEPT_IN_BINARY const Signature kept_signature = Entry<Body, IsFirstForm, Fed>::signature;

}  // namespace detail

// The kernel that runs `Body`. tile::Kernel names it for you. Its first form takes the const spans
// to be steady. The second is for arguments that overlap.
template <auto Body, bool IsFirstForm = true, bool Fed = TEGULA_KERNEL_FED != 0,
          class Entry = detail::Entry<Body, IsFirstForm, Fed>>
TEGULA_KERNEL(Entry::Runner::threads, Entry::Runner::blocks_per_sm)
entry(const TEGULA_GRID_CONSTANT typename Entry::Arguments arguments) {
  static_cast<void>(&detail::kept_signature<Body, IsFirstForm, Fed>);
  Entry::run(arguments);
}

}  // namespace tegula::tile
