// Copies operands that TMA and cp.async cannot read to rows that they can.
#pragma once

#include <tegula/device/kernels/gemm/group_depth.hpp>
#include <tegula/device/kernels/gemm/head_start.hpp>
#include <tegula/device/kernels/gemm/repack_params.hpp>
#include <tegula/device/pipeline/copy_loader.hpp>

namespace tegula::kernels {

using Bytes16 = Vector<uint64_t, 2>;

// The 16 bytes that start `offset` (0 to 15) bytes into low and high, laid end to end.
TEGULA_DEVICE Bytes16 shifted(const Bytes16& low, const Bytes16& high, uint32_t offset) {
  const bool skips_word = offset >= 8;
  const uint64_t words[3] = {skips_word ? low[1] : low[0], skips_word ? high[0] : low[1],
                             skips_word ? high[1] : high[0]};
  const uint32_t bits = offset % 8 * 8;
  // Two shifts, because one of 64 bits is undefined.
  return {words[0] >> bits | words[1] << 1 << (63 - bits),
          words[1] >> bits | words[2] << 1 << (63 - bits)};
}

// Two tf32 numbers whose sum is nearest to `value` times split_scale.
TEGULA_DEVICE Vector<float, 2> split_float(float value) {
  // As a high part, an infinity would meet the other operand's low part, which may be 0.
  if (value - value != 0) return {value < 0 ? -1.0F : 1.0F, arch::round_to_tf32(value)};
  const float scaled = value * split_scale;
  const float high = arch::round_to_tf32(scaled);
  return {high, arch::round_to_tf32(scaled - high)};
}

// Which of a vector's elements count. The others become 0.
struct Kept {
  int begin = 0;
  int end = 0;
};

template <class T>
TEGULA_DEVICE Bytes16 masked(const Bytes16& bytes, Kept kept) {
  auto elements = detail::bit_cast<Vector<T, vector_bytes / sizeof(T)>>(bytes);
  TEGULA_UNROLL
  for (int i = 0; i < int{vector_bytes / sizeof(T)}; ++i) {
    if (i < kept.begin || i >= kept.end) elements[i] = 0;
  }
  return detail::bit_cast<Bytes16>(elements);
}

TEGULA_DEVICE void store_split(const RepackJob& job, uint32_t vector, const Bytes16& bytes) {
  using Floats = Vector<float, 4>;
  constexpr uint32_t vectors_per_run = split_run / 4;
  Floats high;
  Floats low;
  TEGULA_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Vector<float, 2> parts = split_float(detail::bit_cast<Floats>(bytes)[i]);
    high[i] = parts[0];
    low[i] = parts[1];
  }
  Floats* const target =
      static_cast<Floats*>(job.destination) + vector + vector / vectors_per_run * vectors_per_run;
  arch::store_global(target, high);
  arch::store_global(target + vectors_per_run, low);
}

// Where a vector of the copy comes from, within its row.
struct Span {
  int column = 0;
  Kept kept = {};
};

template <class T, RepackMode Mode>
class Repacker {
 public:
  TEGULA_DEVICE Repacker(const RepackParams& params, const RepackJob& job)
      : params_(params), job_(job), source_(job.source) {}

  TEGULA_DEVICE void run(uint32_t piece) const {
    if (job_.transposes) return transpose(piece);
    copy(piece);
  }

 private:
  static constexpr int width = vector_bytes / sizeof(T);
  static constexpr int count = repack_vectors_per_thread;

  TEGULA_DEVICE void copy(uint32_t piece) const {
    const uint32_t first = piece * count * repack_threads + arch::thread_index();

    // All loads come before the first use, to keep many bytes in flight.
    Bytes16 low[count] = {};
    Bytes16 high[count] = {};
    uint32_t offset[count] = {};
    Span spans[count];
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) {
      const uint32_t vector = first + i * repack_threads;
      if (vector >= job_.vectors) break;
      const uint32_t line = vector / job_.vectors_per_row;
      const int batch = line / source_.rows;
      spans[i] = span_of(vector - line * job_.vectors_per_row);
      Coordinate at = {static_cast<int>(line - batch * source_.rows), spans[i].column};
      if (job_.gathered.indices != nullptr) {
        at.row = arch::load_global(job_.gathered.indices + at.row);
        if (at.row < 0 || at.row >= job_.gathered.count) continue;
      }
      const auto address =
          reinterpret_cast<uint64_t>(source_.address<const T>(batch, at.row, at.column));
      if (spans[i].kept.end <= 0) continue;
      // What a wide load brings from past the row's end is masked, or lands in unread padding.
      const uint64_t aligned = address / vector_bytes * vector_bytes;
      if (source_.column_stride == 1 && aligned >= job_.source_begin &&
          aligned + 2 * vector_bytes <= job_.source_end) {
        offset[i] = address - aligned;
        low[i] = arch::load_global(reinterpret_cast<const Bytes16*>(aligned));
        // With no element of the row in it, it might lie in a page that is not mapped.
        if (offset[i] + (source_.columns - at.column) * sizeof(T) > vector_bytes) {
          high[i] = arch::load_global(reinterpret_cast<const Bytes16*>(aligned) + 1);
        }
      } else {
        GlobalMatrix<const void> whole = source_;
        whole.rows = at.row + 1;  // a gathered row may lie past the copy's last
        low[i] = detail::bit_cast<Bytes16>(pipeline::gather_vector<T>(whole, batch, at));
      }
    }
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) {
      const uint32_t vector = first + i * repack_threads;
      if (vector >= job_.vectors) break;
      store(vector, shifted(low[i], high[i], offset[i]), spans[i].kept);
    }
  }

  // A thread reads down `count` rows at once, and so makes one vector of each. A warp reads 32
  // rows and writes 64 bytes of them, so that both are whole sectors.
  TEGULA_DEVICE void transpose(uint32_t piece) const {
    constexpr int run = detail::min(count, width);
    using Run = Vector<T, run>;
    const Coordinate pieces = job_.transposed_pieces();
    const uint32_t thread = arch::thread_index();
    const int batch = piece / pieces.column / pieces.row;
    const int row = piece / pieces.column % pieces.row * transposed_piece_rows +
                    (thread / 128 * 8 + thread % 8) * count;
    const uint32_t vector = piece % pieces.column * transposed_piece_vectors + thread / 8 % 16;
    if (row >= source_.rows || vector >= job_.vectors_per_row) return;

    const Span span = span_of(vector);
    const T* const start = source_.address<const T>(batch, row, span.column);
    const bool is_whole =
        row + count <= source_.rows && span.column + width <= source_.columns &&
        (reinterpret_cast<uint64_t>(start) | source_.column_stride * sizeof(T)) % sizeof(Run) == 0;
    const auto store_row = [&](int i, const Vector<T, width>& elements) {
      store((static_cast<uint32_t>(batch) * source_.rows + row + i) * job_.vectors_per_row + vector,
            detail::bit_cast<Bytes16>(elements), span.kept);
    };
    if (!is_whole) {
      TEGULA_NO_UNROLL
      for (int i = 0; i < detail::min(+count, source_.rows - row); ++i)
        store_row(i, pipeline::gather_vector<T>(source_, batch, {row + i, span.column}));
      return;
    }
    Vector<T, width> rows[count];
    TEGULA_UNROLL
    for (int j = 0; j < width; ++j) {
      const auto* const column = reinterpret_cast<const Run*>(start + j * source_.column_stride);
      TEGULA_UNROLL
      for (int first = 0; first < count; first += run) {
        const Run values = arch::load_global(column + first / run);
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) rows[first + i][j] = values[i];
      }
    }
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) store_row(i, rows[i]);
  }

  TEGULA_DEVICE Span span_of(uint32_t vector_in_row) const {
    int column = static_cast<int>(vector_in_row) * width;
    if (Mode != RepackMode::spread || !job_.is_k_major)
      return {column, {0, source_.columns - column}};
    const GroupDepth group =
        group_at(params_.groups, column, swizzle_bytes / sizeof(T), params_.keeps_blocks);
    column += group.first_k - group.spread_k;
    return {column, {group.begin - column, group.end - column}};
  }

  TEGULA_DEVICE void store(uint32_t vector, Bytes16 bytes, Kept kept) const {
    if constexpr (Mode != RepackMode::copy) bytes = masked<T>(bytes, kept);
    if constexpr (Mode == RepackMode::split) {
      store_split(job_, vector, bytes);
    } else {
      arch::store_global(static_cast<Bytes16*>(job_.destination) + vector, bytes);
    }
  }

  const RepackParams& params_;
  const RepackJob& job_;
  const GlobalMatrix<const void>& source_;
};

// T is an unsigned integer of the elements' size.
template <class T, RepackMode Mode>
TEGULA_DEVICE void repack(const RepackParams& params) {
  take_head_start_in_first_warp(params.head_start);
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  const uint32_t b_start = params.jobs[0].pieces;
  const uint32_t gate_start = b_start + params.jobs[1].pieces;
  for (uint32_t piece = arch::block_index(); piece < gate_start + params.jobs[2].pieces;
       piece += arch::block_count()) {
    const int job = piece < b_start ? 0 : piece < gate_start ? 1 : 2;
    const uint32_t start = job == 0 ? 0 : job == 1 ? b_start : gate_start;
    Repacker<T, Mode>(params, params.jobs[job]).run(piece - start);
  }
}

}  // namespace tegula::kernels
