#include "support/packed_data.hpp"

#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "ops/weights/conversions.hpp"

namespace tegula::test {
namespace {

using enum DataType;

double e4m3_value(int code) {
  const int exponent = code >> 3 & 15;
  const double size =
      exponent == 0 ? std::ldexp(code & 7, -9) : std::ldexp(8 + (code & 7), exponent - 10);
  return code < 128 ? size : -size;
}

double e2m1_value(int code) {
  return std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}.at(code & 7) * (code < 8 ? 1 : -1);
}

}  // namespace

const std::vector<Packing>& every_packing() {
  static const std::vector<Packing> all = [] {
    std::vector<Packing> packings;
    for (const int size : {128, 0, 64, 32, 16}) {
      for (const DataType type : {bf16, f16, f32}) {
        for (const bool has_zeros : {false, true}) {
          packings.push_back({WeightFormat::int4, size, type, has_zeros});
          packings.push_back({WeightFormat::int8, size, type, has_zeros});
        }
        packings.push_back({WeightFormat::e4m3, size, type});
        // These two have one form each, and should come up as often as the others.
        packings.push_back({WeightFormat::mxfp4, 32, u8});
        packings.push_back({WeightFormat::nvfp4, 16, e4m3});
      }
    }
    for (size_t i = 0, count = packings.size(); i < count; ++i) {
      Packing modest = packings[i];
      modest.has_modest_scales = detail::RecordLayout{modest}.gains_by_modest_scales();
      if (modest.has_modest_scales) packings.push_back(modest);
    }
    return packings;
  }();
  return all;
}

RandomParts::RandomParts(const Packing& packing, int64_t batch, int64_t k, int64_t n, bool few_bits,
                         unsigned seed)
    : packing_(packing) {
  using Format = WeightFormat;
  const int64_t groups = packing.group_size > 0 ? detail::ceil_div(k, packing.group_size) : 1;
  size_t bytes = 0;
  const auto add = [&](DataType type, int64_t rows) -> Matrix {
    const size_t offset =
        std::exchange(bytes, detail::round_up(bytes + batch * rows * n * size_of(type), 16));
    return {reinterpret_cast<void*>(offset), type, rows, n, n, 1, batch, rows * n};
  };
  parts_.codes = add(u8, k);
  parts_.scales = add(packing.scale_type, groups);
  if (packing.has_zeros) parts_.zeros = add(u8, groups);
  if (packing.format == Format::nvfp4) parts_.global_scale = add(f32, 1);
  memory_.resize(bytes);

  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto code = [&] {
    if (packing.format != Format::e4m3) return below(packing.format == Format::int8 ? 256 : 16);
    return 128 * below(2) + (few_bits ? 0x38 + below(32) : below(127));
  };
  const auto scale = [&]() -> double {
    if (packing.format == Format::mxfp4) return few_bits ? 125 + below(3) : 115 + below(12);
    if (few_bits) return std::ldexp(2 + below(2), below(3) - 3);
    if (packing.format == Format::nvfp4)
      return e4m3_value(packing.has_modest_scales ? 1 + below(126) : below(127));
    return std::ldexp(below(2001) - 500, packing.format == Format::int4 ? -13 : -17);
  };
  const BasicWeightParts<void> own = parts(memory_.data());
  fill(own.codes, code);
  fill(own.scales, scale);
  fill(own.zeros, code);
  fill(own.global_scale,
       [&] { return few_bits ? std::ldexp(1, -below(3)) : (1 + below(999)) * 1e-5; });
}

BasicWeightParts<void> RandomParts::parts(void* start) const {
  BasicWeightParts<void> parts = parts_;
  for (Matrix* part : {&parts.codes, &parts.scales, &parts.zeros, &parts.global_scale}) {
    if (*part != Matrix{})
      part->data = static_cast<std::byte*>(start) + reinterpret_cast<size_t>(part->data);
  }
  return parts;
}

double RandomParts::weight(const Index& at, DataType rounded_to) const {
  const BasicWeightParts<void> own = parts(const_cast<std::byte*>(memory_.data()));
  const Index group = {at.batch, packing_.group_size > 0 ? at.row / packing_.group_size : 0,
                       at.column};
  const auto code = static_cast<int>(read(own.codes, at));
  const double scale = read(own.scales, group);
  const auto round = [&](double value) { return rounded(rounded(value, f32), rounded_to); };
  switch (packing_.format) {
    case WeightFormat::mxfp4:
      return round(std::ldexp(e2m1_value(code), static_cast<int>(scale) - 127));
    case WeightFormat::nvfp4:
      return e2m1_value(code) * scale * read(own.global_scale, {at.batch, 0, at.column});
    case WeightFormat::e4m3:
      return round(e4m3_value(code) * scale);
    default:
      const int middle = packing_.format == WeightFormat::int4 ? 8 : 128;
      return round((code - (packing_.has_zeros ? read(own.zeros, group) : middle)) * scale);
  }
}

void fill_packed(const GemmCase& x, const Matrix& values, const Matrix& bytes, unsigned seed) {
  if (x.k == 0) return;
  RandomParts random(x.packing, values.batch, x.k, x.n, x.integers, 2 * x.seed + seed);
  for (Index at = {}; at.batch < values.batch; ++at.batch) {
    for (at.row = 0; at.row < x.k; ++at.row) {
      for (at.column = 0; at.column < x.n; ++at.column)
        *reinterpret_cast<float*>(address_of(values, at)) =
            static_cast<float>(random.weight(at, x.input));
    }
  }
  const auto [codes, scales, zeros, global_scale] = random.parts(random.memory().data());
  // One row of scales would be taken for a group of all of K, which lies otherwise.
  ops::pack_into(Device("cpu").backend(), {}, {codes, scales, zeros, global_scale},
                 packed_matrix(bytes.data, x.packing, x.k, x.n, values.batch));
}

}  // namespace tegula::test
