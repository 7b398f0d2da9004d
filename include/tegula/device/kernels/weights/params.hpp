// What the conversions to and from packed weights share. Each is a number of independent items,
// which a kernel or the CPU's threads work through.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/core/packing.hpp>

namespace tegula::kernels {

using detail::RecordLayout;

inline constexpr int conversion_threads = 128;

// It has a row for each line, or no data if it is absent. Strides of 0 repeat an element.
struct TypedMatrix {
  GlobalMatrix<void> view;
  DataType type;

  TEGULA_HOST_DEVICE float get(int batch, int line, int index) const {
    return detail::with_element(type, [&]<class T>(T) {
      return static_cast<float>(*view.address<const T>(batch, line, index));
    });
  }

  TEGULA_HOST_DEVICE uint32_t byte(int batch, int line, int index) const {
    return *view.address<const uint8_t>(batch, line, index);
  }
};

// A row for each line, and strides in bytes.
struct PackedMatrix {
  GlobalMatrix<void> view;
  int64_t factors_offset;
  int batch;

  TEGULA_HOST_DEVICE uint8_t* record(const RecordLayout& layout, int entry, int line, int k) const {
    return view.address<uint8_t>(entry, line / layout.lines * layout.lines, 0) +
           int64_t{k / layout.depth} * layout.bytes();
  }

  TEGULA_HOST_DEVICE float* factor(int entry, int line) const {
    return reinterpret_cast<float*>(view.address<uint8_t>(entry, 0, 0) + factors_offset) + line;
  }
};

// A checkpoint's own terms: see WeightParts.
struct TypedParts {
  TypedMatrix codes;
  TypedMatrix scales;
  TypedMatrix zeros;
  TypedMatrix global_scale;
};

TEGULA_HOST_DEVICE float from_e8m0(uint32_t exponent) {
  return detail::bit_cast<float>(exponent == 0 ? 0x00400000 : exponent << 23);
}

TEGULA_HOST_DEVICE float from_e2m1(uint32_t code) {
  constexpr uint32_t doubled = 0xc8643210;
  return static_cast<float>(doubled >> 4 * (code & 7) & 15) * (code < 8 ? 0.5F : -0.5F);
}

// Of a group whose line is counted within the record.
TEGULA_HOST_DEVICE float stored_scale(const RecordLayout& layout, const uint8_t* record, int line,
                                      int group) {
  const uint8_t* const place = record + layout.scale_offset(line, group);
  if (layout.packing.format == WeightFormat::mxfp4) return from_e8m0(*place);
  return detail::with_element(layout.packing.scale_type, [&]<class T>(T) {
    return static_cast<float>(*reinterpret_cast<const T*>(place));
  });
}

TEGULA_HOST_DEVICE uint32_t stored_code(const RecordLayout& layout, const uint8_t* record, int line,
                                        int k) {
  const int offset = layout.code_offset(line, k);
  const auto* const words = reinterpret_cast<const uint16_t*>(record + (offset & ~4));
  uint16_t even = words[0];
  uint16_t odd = words[2];
  layout.trade(even, odd);
  return layout.code_in((offset & 4) != 0 ? odd : even, layout.code_slot(line, k));
}

// Without nvfp4's factor for the line. The kernels round this to the activations' type.
TEGULA_HOST_DEVICE float stored_weight(const RecordLayout& layout, const uint8_t* record, int line,
                                       int k) {
  const int group = k / layout.group_depth();
  const uint32_t code = stored_code(layout, record, line, k);
  const float scale = stored_scale(layout, record, line, group);
  if (layout.is_fp4()) return from_e2m1(code) * scale;
  if (!layout.is_integer()) return detail::E4m3Format::decode(code) * scale;
  const uint32_t zero =
      layout.packing.has_zeros ? record[layout.zero_offset(line, group)] : layout.middle();
  return static_cast<float>(static_cast<int>(code - zero)) * scale;
}

}  // namespace tegula::kernels
