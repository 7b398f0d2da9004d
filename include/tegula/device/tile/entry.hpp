// Turns a function on tiles into a kernel.
#pragma once

#include <tegula/device/tile/mma_tensors.hpp>

namespace tegula::tile {
namespace detail {

// How the host passes a parameter, and how it becomes what the function takes.
template <class P>
struct Passing {
  using Stored = P;
  static constexpr Parameter parameter = {type_of<P>};
  static_assert(type_of<P>.rank <= passed_axes,
                "A span that is a kernel's parameter has at most 4 axes. Pass a pointer and the "
                "extents, and make the span in the kernel.");

  TEGULA_DEVICE static P bind(Stored stored, Feed /*feed*/, int /*number*/, bool is_steady) {
    if constexpr (type_of<P>.kind == ParameterType::Kind::span) stored.set_steady(is_steady);
    return stored;
  }
};

template <class P, class Span>
struct MappedPassing {
  using Stored = MappedSpan<Span>;
  static constexpr Parameter parameter = {.type = type_of<Span>, .is_mapped = true};

  TEGULA_DEVICE static P bind(const Stored& stored, Feed feed, int number, bool is_steady) {
    return {Passing<Span>::bind(stored.span, feed, number, is_steady), {feed, &stored.map, number}};
  }
};

template <class T, int Rank>
struct Passing<mma_input<T, Rank>> : MappedPassing<mma_input<T, Rank>, tensor_span<const T, Rank>> {
};

template <class T, int Rank>
struct Passing<mma_output<T, Rank>> : MappedPassing<mma_output<T, Rank>, tensor_span<T, Rank>> {};

template <class P>
struct Passing<const P&> : Passing<P> {};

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

template <class Runner, class... Parameters>
TEGULA_HOST_DEVICE constexpr Signature signature_of(bool reads_late) {
  static_assert(sizeof...(Parameters) <= max_parameters,
                "A tile kernel has at most 32 parameters: pass some in a struct.");
  Signature signature = {.threads = Runner::threads,
                         .shared_bytes = Runner::shared_bytes,
                         .cluster = cluster_blocks,
                         .uses_tma = is_same<Runner, TmaFeed>,
                         .reads_late = reads_late};
  const auto add = [&](Parameter parameter, int bytes, int alignment) {
    parameter.offset = round_up(signature.argument_bytes, alignment);
    signature.argument_bytes = parameter.offset + bytes;
    signature.parameters[signature.parameter_count++] = parameter;
  };
  (add(Passing<Parameters>::parameter, sizeof(typename Passing<Parameters>::Stored),
       alignof(typename Passing<Parameters>::Stored)),
   ...);
  signature.argument_bytes = round_up(signature.argument_bytes + 1, alignof(EncodedTensorMap));
  return signature;
}

template <auto Body, bool IsFirstForm, class Function = decltype(Body)>
struct Entry {
  static_assert(sizeof(Function) == 0, "A tile kernel is a function that returns void.");
};

template <auto Body, bool IsFirstForm, class... Parameters>
struct Entry<Body, IsFirstForm, void (*)(Parameters...) noexcept>
    : Entry<Body, IsFirstForm, void (*)(Parameters...)> {};

template <auto Body, bool IsFirstForm, class... Parameters>
struct Entry<Body, IsFirstForm, void (*)(Parameters...)> {
  static constexpr bool is_fed = (Passing<Parameters>::parameter.is_mapped || ...);
  using Runner =
      conditional<is_fed, conditional<has_tma && IsFirstForm, TmaFeed, CopyFeed>, NoFeed>;
  static constexpr bool reads_late =
      IsFirstForm && (shows_its_writes(Passing<Parameters>::parameter.type) && ...) &&
      (is_const_span(Passing<Parameters>::parameter.type) || ...);
  static constexpr Signature signature = signature_of<Runner, Parameters...>(reads_late);

  struct Arguments {
    alignas(EncodedTensorMap) char bytes[signature.argument_bytes];
  };

  TEGULA_DEVICE static void run(const Arguments& arguments) {
#ifdef __CUDACC__
    static_cast<void>(sizeof(HasEntry<0 * sizeof(Entry)>));
    launch_tile_functions_with_tegula_tile_kernel();
#endif
    constexpr List<Parameters...> all;
    arch::assume(has_producer() == is_same<Runner, TmaFeed>);
    arch::assume(is_same<Runner, TmaFeed> || holds_tiles());
    Runner::run([&](auto... feed) TEGULA_INLINE_LAMBDA { call<0>(arguments, Feed(feed...), all); });
  }

 private:
  template <class...>
  struct List {};

  // Binds one parameter after another, then calls the body.

  template <int Number, class... Bound>
  TEGULA_DEVICE static void call(const Arguments& /*arguments*/, Feed /*feed*/, List<> /*rest*/,
                                 const Bound&... bound) {
    Body(bound...);
  }

  template <int Number, class Next, class... Rest, class... Bound>
  TEGULA_DEVICE static void call(const Arguments& arguments, Feed feed,
                                 List<Next, Rest...> /*rest*/, const Bound&... bound) {
    constexpr int offset = signature.parameters[Number].offset;
    const auto& stored =
        *reinterpret_cast<const typename Passing<Next>::Stored*>(arguments.bytes + offset);
    call<Number + 1>(arguments, feed, List<Rest...>{}, bound...,
                     Passing<Next>::bind(stored, feed, Number, reads_late));
  }
};

template <auto Body, bool IsFirstForm>
TEGULA_KEPT_IN_BINARY const Signature kept_signature = Entry<Body, IsFirstForm>::signature;

}  // namespace detail

// The kernel that runs `Body`. tile::Kernel names it for you. Its first form is the fast one. The
// second takes any arguments: tensors that TMA cannot describe, and those that overlap.
template <auto Body, bool IsFirstForm = true, class Entry = detail::Entry<Body, IsFirstForm>>
TEGULA_KERNEL(Entry::Runner::threads, Entry::Runner::blocks_per_sm)
entry(const TEGULA_GRID_CONSTANT typename Entry::Arguments arguments) {
  static_cast<void>(&detail::kept_signature<Body, IsFirstForm>);
  Entry::run(arguments);
}

}  // namespace tegula::tile
