// Reads packed weights: into floats, or back into a checkpoint's codes and scales.
#pragma once

#include <tegula/device/kernels/weights/params.hpp>

namespace tegula::kernels {

// An item is a run of K in one line. Neighbouring items are neighbours in `view`.
struct LineRuns {
  static constexpr int length = 8;

  struct Place {
    int entry;
    int line;
    int k;
  };

  TEGULA_HOST_DEVICE static int64_t count(const GlobalMatrix<void>& view, int batch) {
    return int64_t{batch} * view.rows * detail::ceil_div(view.columns, +length);
  }

  TEGULA_HOST_DEVICE static Place place(const GlobalMatrix<void>& view, int64_t item) {
    const int runs = detail::ceil_div(view.columns, +length);
    const bool is_k_major = view.column_stride == 1;
    const int64_t outer = item / (is_k_major ? runs : view.rows);
    const auto fast = static_cast<int>(item - outer * (is_k_major ? runs : view.rows));
    const int64_t entry = outer / (is_k_major ? view.rows : runs);
    const auto slow = static_cast<int>(outer - entry * (is_k_major ? view.rows : runs));
    return {static_cast<int>(entry), is_k_major ? slow : fast, (is_k_major ? fast : slow) * length};
  }
};

template <class T>
struct Dequantize {
  PackedMatrix source;
  GlobalMatrix<void> target;
  int first_k;  // whole records

  TEGULA_HOST_DEVICE int64_t items() const { return LineRuns::count(target, source.batch); }

  TEGULA_HOST_DEVICE void operator()(const RecordLayout& layout, int64_t item) const {
    constexpr int length = LineRuns::length;
    const auto [entry, line, k] = LineRuns::place(target, item);
    const uint8_t* const record = source.record(layout, entry, line, first_k + k);
    const float factor = layout.has_factors() ? *source.factor(entry, line) : 1;
    const int first = k & (layout.depth - length);
    Vector<T, length> run;
    TEGULA_UNROLL
    for (int i = 0; i < length; ++i)
      run[i] = stored_weight(layout, record, line & (layout.lines - 1), first | i) * factor;

    T* const place = target.address<T>(entry, line, k);
    if (target.column_stride == 1 && k + length <= target.columns &&
        reinterpret_cast<size_t>(place) % alignof(decltype(run)) == 0) {
      *reinterpret_cast<Vector<T, length>*>(place) = run;
      return;
    }
    TEGULA_UNROLL
    for (int i = 0; i < length; ++i) {
      if (k + i < target.columns) place[i * target.column_stride] = run[i];
    }
  }
};

// The scales are of the type in which they are stored.
struct Unpack {
  PackedMatrix source;
  TypedParts target;

  TEGULA_HOST_DEVICE int64_t items() const {
    return LineRuns::count(target.codes.view, source.batch);
  }

  TEGULA_HOST_DEVICE void operator()(const RecordLayout& layout, int64_t item) const {
    const auto [entry, line, k] = LineRuns::place(target.codes.view, item);
    const uint8_t* const record = source.record(layout, entry, line, k);
    const int own = line % layout.lines;
    for (int at = k; at < k + LineRuns::length && at < source.view.columns; ++at) {
      *target.codes.view.address<uint8_t>(entry, line, at) =
          stored_code(layout, record, own, at % layout.depth);
    }
    if (k == 0 && layout.has_factors())
      *target.global_scale.view.address<float>(entry, line, 0) = *source.factor(entry, line);

    const int size = layout.packing.group_size;
    if (size > 0 ? k % size != 0 : k != 0) return;
    const int index = size > 0 ? k / size : 0;
    const int group = k % layout.depth / layout.group_depth();
    if (layout.packing.has_zeros)
      *target.zeros.view.address<uint8_t>(entry, line, index) =
          record[layout.zero_offset(own, group)];
    detail::with_element(layout.packing.scale_type, [&, entry = entry, line = line]<class T>(T) {
      *target.scales.view.address<T>(entry, line, index) =
          *reinterpret_cast<const T*>(record + layout.scale_offset(own, group));
    });
  }
};

}  // namespace tegula::kernels
