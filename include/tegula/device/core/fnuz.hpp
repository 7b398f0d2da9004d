// gfx942's own FP8 types. Against the OCP types of the same widths, their bias is one higher, they
// have no infinity and no negative zero, and that zero's bits are their only NaN.
#pragma once

#include <tegula/device/core/numbers.hpp>

namespace tegula {
namespace detail {

template <int ExponentBits, int MantissaBits>
struct FnuzFormat {
  using Bits = uint8_t;

  // Rounds to nearest, ties to even, and saturates.
  TEGULA_HOST_DEVICE static constexpr Bits encode(float value) {
    if (value != value) return nan;
    const uint32_t magnitude =
        Wider::encode((value < 0 ? -value : value) / scale) % Wider::sign_bit;
    const uint32_t sign = value < 0 && magnitude != 0 ? nan : 0;
    return static_cast<Bits>(sign | min(magnitude, nan - 1));
  }

  TEGULA_HOST_DEVICE static constexpr float decode(Bits bits) {
    if (bits == nan) return Wider::decode(Wider::nan);
    return Wider::decode(bits % nan) * (bits > nan ? -scale : scale);
  }

 private:
  // One more bit of exponent makes every magnitude here a finite one there, `scale` times smaller.
  using Wider = FloatFormat<uint16_t, ExponentBits + 1, MantissaBits, true, false>;
  static constexpr float scale = 1 << (Wider::bias - (1 << (ExponentBits - 1)));
  static constexpr uint32_t nan = 0x80;
};

}  // namespace detail

using float8_e4m3_fnuz_t = SmallFloat<detail::FnuzFormat<4, 3>>;
using float8_e5m2_fnuz_t = SmallFloat<detail::FnuzFormat<5, 2>>;

}  // namespace tegula
