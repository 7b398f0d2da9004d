// A product so small or narrow that packing both operands, as Eigen does, would take about as long
// as multiplying them. A stays where it is. B goes by in slabs that fit the nearest cache.
#pragma once

#include <cstring>

#include "backends/cpu/each_set/patches.hpp"

namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET {

template <class T>
class NarrowProduct {
 public:
  // In the fastest of four ways: by either loop, on the product or on its transpose.
  static void multiply(const DenseProduct<T>& product) {
    const DenseProduct<T> transposed = product.transposed();
    const NarrowProduct ways[] = {{product, Loop::rows},
                                  {product, Loop::dots},
                                  {transposed, Loop::rows},
                                  {transposed, Loop::dots}};
    const NarrowProduct* best = ways;
    for (const NarrowProduct& way : ways) best = way.cycles_ < best->cycles_ ? &way : best;
    best->run();
  }

 private:
  enum class Loop { rows, dots };

  static constexpr int64_t width = widest<T>;
  static constexpr int64_t panel = patch_vectors * width;
  static constexpr int64_t slab_size = (24 << 10) / sizeof(T);
  static constexpr int64_t many_rows = 32;

  NarrowProduct(const DenseProduct<T>& whole, Loop loop) : whole_(whole), loop_(loop) {
    const int64_t m = whole.d.rows;
    const int64_t n = whole.d.columns;
    const int64_t k = whole.a.columns;
    if (loop == Loop::dots && whole.a.column_stride != 1) return;
    const bool turns_b = lines_of(whole.b).column_stride != 1;
    // A copy's lines are aligned, and cannot evict each other.
    copies_b_ = turns_b || (m >= many_rows && n > 1);

    const int64_t grain = least(n, loop == Loop::dots ? 12 : panel);
    // A few rows of B at a time are a few streams, which the processor fetches ahead.
    const bool streams_b =
        loop == Loop::rows && !copies_b_ && n > 2 * panel && k * n > 4 * slab_size;
    depth_ = least(k, streams_b ? (m < patch_rows ? 8 : 16) : slab_size / grain);
    columns_ = n * depth_ <= slab_size ? n : slab_size / depth_ / grain * grain;
    cycles_ = (loop == Loop::dots ? cycles_of_dots(m, n, k) : cycles_of_rows(m, n, k)) +
              (turns_b ? 1.2 * static_cast<double>(k * n) : 0);
  }

  // The standard library's functions might be linked from another instruction set.
  static int64_t least(int64_t x, int64_t y) { return x < y ? x : y; }

  static int64_t parts(int64_t size, int64_t part) { return (size + part - 1) / part; }

  // A line that is shorter than the widest vector takes a narrower one, or two that overlap.
  static int64_t vectors(int64_t size) {
    return size >= width ? parts(size, width) : (size & (size - 1)) == 0 ? 1 : 2;
  }

  // A core starts two multiply-adds and two loads in a cycle, and each multiply-add takes four.
  static double cycles_of_steps(int64_t steps, int64_t multiply_adds, int64_t loads) {
    const int64_t slots = multiply_adds > loads ? multiply_adds : loads;
    return static_cast<double>(steps) * (slots > 8 ? static_cast<double>(slots) / 2 : 4);
  }

  // A vector that is not aligned counts as two loads.
  double cycles_of_dots(int64_t m, int64_t n, int64_t k) const {
    const int64_t loads = 2 * (m * parts(n, patch_dots) + n * parts(m, patch_rows));
    return cycles_of_steps(vectors(k), m * n + m * n / 5, loads) +
           4 * static_cast<double>(m * n * parts(k, depth_));
  }

  double cycles_of_rows(int64_t m, int64_t n, int64_t k) const {
    const int64_t sums = m * vectors(n);
    const int64_t loads = m * parts(n, panel) + 2 * vectors(n) * parts(m, patch_rows);
    const int64_t stores = whole_.d.column_stride == 1 ? sums : sums + m * n;
    return cycles_of_steps(k, sums, loads) + 1.3 * static_cast<double>(stores * parts(k, depth_));
  }

  // B, turned so that its rows are what the loop reads as vectors.
  Dense<const T> lines_of(const Dense<const T>& b) const {
    return loop_ == Loop::dots ? b.transposed() : b;
  }

  void run() const {
    const int64_t n = whole_.d.columns;
    const int64_t k = whole_.a.columns;
    if (!copies_b_ && depth_ == k && columns_ == n) return multiply_slab(whole_);
    alignas(64) T room[2 * slab_size];  // twice, for aligning the lines
    for (int64_t entry = 0; entry < whole_.batch; ++entry) {
      for (int64_t first = 0; first < k; first += depth_) {
        const DenseProduct<T> x = whole_.entry(entry).along_k(first, least(depth_, k - first));
        for (int64_t column = 0; column < n; column += columns_) {
          DenseProduct<T> slab = x.part(0, column, x.d.rows, least(columns_, n - column));
          slab.adds = whole_.adds || first > 0;
          if (copies_b_) slab.b = lines_of(copied(lines_of(slab.b), room));
          multiply_slab(slab);
        }
      }
    }
  }

  [[gnu::flatten]] static Dense<const T> copied(const Dense<const T> lines, T* room) {
    const int64_t length = lines.columns;
    const int64_t pitch = length > width ? parts(length, width) * width : length;
    if (lines.column_stride == 1) {
      for (int64_t i = 0; i < lines.rows; ++i)
        std::memcpy(room + i * pitch, &lines(i, 0), length * sizeof(T));
    } else {
      for_each_run<4>(0, lines.rows, [&]<int Rows>(int64_t row) {
        for (int64_t j = 0; j < length; ++j)
          repeat<Rows>([&](int i) { room[(row + i) * pitch + j] = (&lines(row, j))[i]; });
      });
    }
    return {room, lines.rows, length, pitch, 1};
  }

  void multiply_slab(const DenseProduct<T>& x) const {
    loop_ == Loop::dots ? multiply_by_dots(x) : multiply_by_rows(x);
  }

  const DenseProduct<T>& whole_;
  Loop loop_;
  bool copies_b_ = false;
  // Of a slab.
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  double cycles_ = __builtin_inf();  // a rough count, for one matrix
};

}  // namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET
