// The two loops of a small or narrow product. Each keeps the sums of a patch of D in registers, and
// reads A and B where they lie.
#pragma once

#include "backends/cpu/dense.hpp"
#include "backends/cpu/each_set/lanes.hpp"

namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET {

// A patch's sums, and a line of each operand, must fit the registers.
constexpr int patch_rows = 4;
constexpr int patch_vectors = 3;
constexpr int patch_dots = TEGULA_REGISTER_BYTES == 64 ? 4 : 3;

// Unrolled, so that an array which it indexes stays in registers.
template <int Count, class Visit>
void repeat(Visit visit) {
  const auto unrolled = [&]<int... Index>(std::integer_sequence<int, Index...>) {
    (visit(Index), ...);
  };
  unrolled(std::make_integer_sequence<int, Count>{});
}

// Calls visit<count>(first) for runs of Most, and for shorter ones that cover the rest.
template <int Most, class Visit>
void for_each_run(int64_t first, int64_t end, Visit visit) {
  for (; first + Most <= end; first += Most) visit.template operator()<Most>(first);
  if constexpr (Most > 1) for_each_run<(Most > 4 ? 4 : Most - 1)>(first, end, visit);
}

// Adds up rows of B, each times an element of A. The last vector ends with the patch, so it may
// overlap the one before.
template <int Rows, int Vectors, int Width, class T>
void combine_rows(const DenseProduct<T>& patch) {
  using Line = Lanes<T, Width>;
  const auto start_of = [&](int j) -> int64_t {
    return Vectors > 1 && j == Vectors - 1 ? patch.d.columns - Width : j * Width;
  };
  typename Line::Vector sums[Rows][Vectors] = {};
  for (int64_t k = 0; k < patch.a.columns; ++k) {
    typename Line::Vector right[Vectors];
    repeat<Vectors>([&](int j) { right[j] = Line::load(&patch.b(k, 0) + start_of(j)); });
    repeat<Rows>(
        [&](int i) { repeat<Vectors>([&](int j) { sums[i][j] += patch.a(i, k) * right[j]; }); });
  }

  if (Width == 1 || patch.d.column_stride == 1) {
    return repeat<Rows>([&](int i) {
      T* const line = &patch.d(i, 0);
      if (patch.adds) repeat<Vectors>([&](int j) { sums[i][j] += Line::load(line + start_of(j)); });
      repeat<Vectors>([&](int j) { Line::store(line + start_of(j), sums[i][j]); });
    });
  }
  T elements[Rows][Vectors * Width];
  repeat<Rows>([&](int i) {
    repeat<Vectors>([&](int j) { Line::store(&elements[i][start_of(j)], sums[i][j]); });
  });
  for (int64_t j = 0; j < patch.d.columns; ++j) {
    if (patch.adds) {
      repeat<Rows>([&](int i) { patch.d(i, j) += elements[i][j]; });
    } else {
      repeat<Rows>([&](int i) { patch.d(i, j) = elements[i][j]; });
    }
  }
}

// D is one patch wide, or else whole ones of the widest. With a copy of the product, and with all
// inlined, the compiler works out the strides once.
template <int Vectors, int Width, class T>
[[gnu::flatten, gnu::noinline]] void combine_all_rows(const DenseProduct<T> all) {
  constexpr int most_columns = Vectors * Width;
  const int64_t columns = all.d.columns < most_columns ? all.d.columns : most_columns;
  for (int64_t entry = 0; entry < all.batch; ++entry) {
    const DenseProduct<T> x = all.entry(entry);
    for_each_run<Vectors == 1 ? 2 * patch_rows : patch_rows>(0, x.d.rows, [&]<int Rows>(int64_t i) {
      for (int64_t j = 0; j < (Vectors == patch_vectors ? x.d.columns : 1); j += most_columns)
        combine_rows<Rows, Vectors, Width>(x.part(i, j, Rows, columns));
    });
  }
}

template <int Width, class T>
void combine_short_rows(const DenseProduct<T>& x) {
  if constexpr (Width > 1) {
    if (x.d.columns < Width) return combine_short_rows<Width / 2>(x);
    if constexpr (Width == widest<T>) {
      if (x.d.columns > 2 * Width) return combine_all_rows<patch_vectors, Width>(x);
    }
    if (x.d.columns > Width) return combine_all_rows<2, Width>(x);
  }
  combine_all_rows<1, Width>(x);
}

// A lone row uses each element of B once, so it is a few of A's that stay in registers, while whole
// rows of B go by. D is contiguous, and whole vectors wide.
template <class T>
[[gnu::flatten, gnu::noinline]] void combine_for_one_row(const DenseProduct<T> all) {
  using Line = Lanes<T, widest<T>>;
  for (int64_t entry = 0; entry < all.batch; ++entry) {
    const DenseProduct<T> x = all.entry(entry);
    for_each_run<2 * patch_rows>(0, x.a.columns, [&]<int Depth>(int64_t k) {
      T left[Depth];
      repeat<Depth>([&](int i) { left[i] = x.a(0, k + i); });
      const bool adds = x.adds || k > 0;
      for (int64_t j = 0; j < x.d.columns; j += widest<T>) {
        typename Line::Vector sum = {};
        repeat<Depth>([&](int i) { sum += left[i] * Line::load(&x.b(k + i, 0) + j); });
        Line::store(x.d.data + j, adds ? Line::load(x.d.data + j) + sum : sum);
      }
    });
  }
}

// The elements of B's rows are adjacent.
template <class T>
void multiply_by_rows(const DenseProduct<T>& x) {
  const bool is_one_row = x.d.rows == 1 && x.d.column_stride == 1 && x.d.columns >= 8 * widest<T>;
  const int64_t rest = x.d.columns % ((is_one_row ? 1 : patch_vectors) * widest<T>);
  const int64_t whole = x.d.columns - rest;
  if (is_one_row) {
    combine_for_one_row(x.part(0, 0, 1, whole));
  } else if (whole > 0) {
    combine_all_rows<patch_vectors, widest<T>>(x.part(0, 0, x.d.rows, whole));
  }
  if (rest > 0) combine_short_rows<widest<T>>(x.part(0, whole, x.d.rows, rest));
}

// K fills at least one vector. The last one ends with the line, so it may overlap the one before.
template <int Rows, int Columns, int Width, class T>
void take_dots(const DenseProduct<T>& patch) {
  using Line = Lanes<T, Width>;
  typename Line::Vector sums[Rows][Columns] = {};
  const auto add = [&](int64_t k, auto load) {
    typename Line::Vector right[Columns];
    repeat<Columns>([&](int j) { right[j] = load(&patch.b(0, j) + k); });
    repeat<Rows>([&](int i) {
      const auto left = load(&patch.a(i, 0) + k);
      repeat<Columns>([&](int j) { sums[i][j] += left * right[j]; });
    });
  };
  const int64_t depth = patch.a.columns;
  for (int64_t k = 0; k + Width <= depth; k += Width) add(k, Line::load);
  if constexpr (Width > 1) {
    if (const auto rest = static_cast<int>(depth % Width); rest > 0)
      add(depth - Width, [&](const T* first) { return Line::load_last(first, rest); });
  }
  repeat<Rows>([&](int i) {
    repeat<Columns>([&](int j) {
      const T sum = Line::sum(sums[i][j]);
      patch.d(i, j) = patch.adds ? patch.d(i, j) + sum : sum;
    });
  });
}

template <int Width, class T>
[[gnu::flatten, gnu::noinline]] void take_all_dots(const DenseProduct<T> all) {
  for (int64_t entry = 0; entry < all.batch; ++entry) {
    const DenseProduct<T> x = all.entry(entry);
    for_each_run<patch_rows>(0, x.d.rows, [&]<int Rows>(int64_t i) {
      for_each_run<patch_dots>(0, x.d.columns, [&]<int Columns>(int64_t j) {
        take_dots<Rows, Columns, Width>(x.part(i, j, Rows, Columns));
      });
    });
  }
}

// The elements of A's rows, and of B's columns, are adjacent.
template <class T, int Width = widest<T>>
void multiply_by_dots(const DenseProduct<T>& x) {
  if constexpr (Width > 1) {
    if (x.a.columns < Width) return multiply_by_dots<T, Width / 2>(x);
  }
  take_all_dots<Width>(x);
}

}  // namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET
