#include <array>

#include <tegula/types.hpp>

namespace tegula {

std::string_view to_string(DataType type) {
  static constexpr std::array names = {"f16",  "bf16", "f32", "f64", "e4m3",
                                       "e5m2", "i8",   "i32", "u8"};
  const auto index = static_cast<size_t>(type);
  return index < names.size() ? names[index] : "an unknown type";
}

std::string_view to_string(WeightFormat format) {
  static constexpr std::array names = {"none", "int4", "int8", "e4m3", "mxfp4", "nvfp4"};
  const auto index = static_cast<size_t>(format);
  return index < names.size() ? names[index] : "an unknown format";
}

}  // namespace tegula
