// The feed on GPUs without TMA and wgmma. While one step is multiplied, a TileCopy fetches the one
// that follows it along K. If the kernel then asks for another, that one is fetched on the spot.
#pragma once

#include <tegula/device/pipeline/tile_copy.hpp>
#include <tegula/device/tile/rectangle_copy.hpp>

namespace tegula::tile::detail {

class CopyFeed {
  // Tells what a buffer holds of one operand.
  struct Key {
    uint32_t words[5];

    template <OperandLayout Layout, class T>
    TEGULA_DEVICE static Key of(const Rectangle<const T>& source) {
      constexpr uint32_t arrangement =
          (Layout.lines / box_rows * 16 + sizeof(T)) * 2 + static_cast<int>(Layout.major);
      const auto address = reinterpret_cast<uint64_t>(source.origin);
      return {static_cast<uint32_t>(address), static_cast<uint32_t>(address >> 32),
              static_cast<uint32_t>(source.row_stride),
              static_cast<uint32_t>(source.row_stride >> 32),
              (arrangement << 10 | source.inside.row) << 10 | source.inside.column};
    }

    TEGULA_DEVICE bool operator==(const Key& other) const {
      uint32_t difference = 0;
      TEGULA_UNROLL
      for (int i = 0; i < 5; ++i) difference |= words[i] ^ other.words[i];
      return difference == 0;
    }
  };

  // What was fetched in advance.
  struct Guess {
    Key a;
    Key b;
    uint32_t stores;  // their count at that time
    uint32_t buffer;
  };

  using Own = arch::Kept<Guess, Written::end>;

  // Static shared memory takes 1 KiB: for the kept words on AMD, and for need_feed() under nvcc.
  static constexpr int most_bytes = arch::shared_bytes_per_block(detail::max(occupancy, 1)) -
                                    (arch::is_amd || has_form_without_feed ? 1024 : 0);

  TEGULA_HOST_DEVICE static constexpr bool has_two_buffers(int step_bytes) {
    return Scratch::bytes + 2 * step_bytes <= most_bytes;
  }

 public:
  static constexpr int threads = tile_threads;
  static constexpr int blocks_per_sm = occupancy;

  // Two buffers lie after the scratch memory. A single one takes its place.
  TEGULA_HOST_DEVICE static constexpr int bytes_for(int step_bytes) {
    return has_two_buffers(step_bytes) ? Scratch::bytes + 2 * step_bytes
                                       : detail::max(+Scratch::bytes, step_bytes);
  }

  // Enough for any step. tile::Kernel asks for less where it knows the steps.
  static constexpr int shared_bytes =
      detail::max(+max_step_bytes, detail::min(Scratch::bytes + 2 * max_step_bytes, +most_bytes));

  template <class Body>
  TEGULA_DEVICE static void run(Body body) {
    Own::set({});
    body();
    arch::wait_for_copies<0>();
  }

  // Calls multiply(address of A, address of B) once `a` and `b` are there. The other two are a
  // guess at the following step.
  template <OperandLayout A, OperandLayout B, class T, class Multiply>
  TEGULA_DEVICE static void step(const Rectangle<const T>& a, const Rectangle<const T>& b,
                                 const Rectangle<const T>& next_a, const Rectangle<const T>& next_b,
                                 Multiply multiply) {
    constexpr int a_bytes = A.bytes();
    constexpr int step_bytes = a_bytes + B.bytes();
    constexpr bool guesses = has_two_buffers(step_bytes);
    const auto address_of = [](uint32_t buffer) {
      return arch::shared_memory() + (guesses ? Scratch::bytes + buffer * step_bytes : 0);
    };

    Guess guess = Own::get();
    finish_copies();
    const bool is_there = guesses && is_regular(a) && is_regular(b) && guess.a == Key::of<A>(a) &&
                          guess.b == Key::of<B>(b) && guess.stores == store_count();
    if (!is_there) {
      guess.buffer = 0;
      copy_now<A>(a, address_of(0));
      copy_now<B>(b, address_of(0) + a_bytes);
      arch::commit_copies();
      finish_copies();
    }
    const arch::SharedAddress full = address_of(guess.buffer);
    const bool looks_ahead = guesses && is_regular(next_a) && is_regular(next_b);
    pipeline::TileCopy<T, threads, true, A> a_copy;
    pipeline::TileCopy<T, threads, true, B> b_copy;
    Own::set({});
    if (looks_ahead) {
      const arch::SharedAddress other = address_of(guess.buffer ^ 1);
      a_copy.start({other}, matrix_of(next_a), 0, 0, 0);
      b_copy.start({other + a_bytes}, matrix_of(next_b), 0, 0, 0);
      arch::commit_copies();
      Own::set({Key::of<A>(next_a), Key::of<B>(next_b), store_count(), guess.buffer ^ 1});
    }
    multiply(full, full + a_bytes);
    a_copy.finish();
    b_copy.finish();
    if constexpr (!guesses) sync_holders();
  }

 private:
  // After this, every copy has landed and nobody reads a buffer.
  TEGULA_DEVICE static void finish_copies() {
    arch::wait_for_copies<0>();
    sync_holders();
  }

  // Whether a TileCopy takes it.
  template <class T>
  TEGULA_DEVICE static bool is_regular(const Rectangle<const T>& source) {
    return source.has_runs_of(vector_bytes) && (source.before.row | source.before.column) == 0 &&
           !source.rows.are_given;
  }

  template <class T>
  TEGULA_DEVICE static GlobalMatrix<const void> matrix_of(const Rectangle<const T>& source) {
    return {source.origin, source.inside.row, source.inside.column, source.row_stride, 1, 0};
  }

  template <OperandLayout Layout, class T>
  TEGULA_DEVICE static void copy_now(const Rectangle<const T>& source, arch::SharedAddress start) {
    const fragment::SharedOperand<Layout> target = {start};
    if constexpr (arch::is_amd) {
      if (is_regular(source)) {
        pipeline::TileCopy<T, threads, true, Layout> copy;
        copy.start(target, matrix_of(source), 0, 0, 0);
        return copy.finish();
      }
    } else {
      if (source.has_runs_of(vector_bytes))
        return copy_by_runs<threads, vector_bytes>(target, source, arch::thread_index());
    }
    copy_by_elements<threads>(target, source, arch::thread_index());
  }
};

}  // namespace tegula::tile::detail
