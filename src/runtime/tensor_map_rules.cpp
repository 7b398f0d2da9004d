#include "runtime/tensor_map_rules.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include <fmt/format.h>

#include "base/fail.hpp"

namespace tegula {
namespace {

using Args = TensorMapArgs;

constexpr int min_interleaved_rank = 3;
constexpr uint32_t chunk_bytes = 16;
constexpr uint64_t max_dim = 1UL << 32;
constexpr uint64_t stride_limit = 1UL << 40;
constexpr uint32_t max_box_extent = 256;
constexpr uint32_t max_element_stride = 8;
// One SM's shared memory. The driver holds a box to it, although its documentation does not say so.
constexpr uint64_t max_box_bytes = 233472;

std::string bytes(uint64_t count) { return fmt::format("{} byte{}", count, count == 1 ? "" : "s"); }

// Each rule reports on the given arguments, and mends a copy of them.
class Checker {
 public:
  explicit Checker(const Args& given) : given_(given) {
    verdict_.corrected = given;
    check_enumerations();
    if (!verdict_.accepted()) return;  // the other rules depend on these
    check_rank();
    check_address();
    check_dims();
    check_strides();
    check_element_strides();
    check_box_extents();
    check_inner_box();
    check_box_bytes();
    check_fill();
  }

  const TensorMapVerdict& verdict() const { return verdict_; }

 private:
  Args& mended() { return verdict_.corrected; }

  void error(std::string problem, std::string fix) {
    verdict_.errors.push_back({std::move(problem), std::move(fix)});
  }

  const runtime::TensorMapType& type() const { return runtime::type_of(given_); }

  int rank() const { return std::clamp(given_.rank, 0, Args::max_rank); }

  bool interleaved() const { return given_.interleave != Args::Interleave::none; }

  uint32_t alignment() const { return given_.interleave == Args::Interleave::bytes32 ? 32 : 16; }

  template <class Enum>
  void check_enumeration(std::string_view name, Enum& value, Enum last) {
    if (value >= Enum{} && value <= last) return;
    error(fmt::format("{} is {}; its values are 0 to {}.", name, static_cast<int>(value),
                      static_cast<int>(last)),
          "Pass one of the enumerators of TensorMapArgs.");
    value = Enum{};
  }

  void check_enumerations() {
    check_enumeration("type", mended().type, Args::Type::tf32_ftz);
    check_enumeration("interleave", mended().interleave, Args::Interleave::bytes32);
    check_enumeration("swizzle", mended().swizzle, Args::Swizzle::bytes128);
    check_enumeration("l2_promotion", mended().l2_promotion, Args::L2Promotion::bytes256);
    check_enumeration("oob_fill", mended().oob_fill, Args::OobFill::nan);
    if (!verdict_.accepted()) mended() = check(mended()).corrected;
  }

  void check_rank() {
    if (given_.rank < 1 || given_.rank > Args::max_rank) {
      error(fmt::format("rank is {}; TMA needs 1 to {}.", given_.rank, Args::max_rank),
            "Count the entries of dims, and merge neighbouring dimensions if there are too many.");
      mended().rank = rank();
    }
    if (interleaved() && given_.rank < min_interleaved_rank) {
      error(fmt::format("rank is {}; an interleaved layout needs at least {}.", given_.rank,
                        min_interleaved_rank),
            "Use no interleave, which is right for an ordinary array.");
      mended().interleave = Args::Interleave::none;
    }
  }

  void check_address() {
    const auto address = std::bit_cast<uint64_t>(given_.address);
    const uint64_t excess = address % alignment();
    if (excess == 0) return;
    error(fmt::format("address is {:#x}; TMA needs a multiple of {}.", address, alignment()),
          fmt::format("Start the tensor {} earlier and add that to the coordinates, or copy it.",
                      bytes(excess)));
    mended().address = std::bit_cast<const void*>(address - excess);
  }

  void check_dims() {
    for (int i = 0; i < rank(); ++i) {
      const uint64_t dim = given_.dims[i];
      if (dim >= 1 && dim <= max_dim) continue;
      error(fmt::format("dims[{}] is {}; TMA needs 1 to 2^32.", i, dim),
            dim == 0 ? "An empty tensor has no map: skip the copy."
                     : "Split the dimension in two, or use several maps.");
      mended().dims[i] = std::clamp(dim, 1UL, max_dim);
    }
  }

  // Whether the strides look like those of an array library, which start with a 1.
  bool strides_count_elements() const { return given_.strides[0] == 1; }

  // The stride that was probably meant, padded to the alignment.
  uint64_t likely_stride(int i) {
    const auto legal = [&](uint64_t count, uint64_t unit) {
      const uint64_t largest = stride_limit - alignment();
      return unit != 0 && count > largest / unit ? largest
                                                 : detail::round_up(count * unit, alignment());
    };
    const uint64_t stride = given_.strides[i];
    const uint64_t next = i + 1 < std::ssize(given_.strides) ? given_.strides[i + 1] : 0;
    const uint64_t dense = legal(mended().dims[i], i == 0 ? type().bytes : mended().strides[i - 1]);
    if (strides_count_elements()) return next != 0 ? legal(next, type().bytes) : dense;
    if (stride >= stride_limit) return dense;
    return stride % alignment() == 0 ? stride : std::max(legal(stride, 1), dense);
  }

  void check_strides() {
    const int count = std::max(rank() - 1, 0);
    for (int i = 0; i < count; ++i) mended().strides[i] = likely_stride(i);
    const auto* dims = given_.dims.data();
    const auto* strides = mended().strides.data();
    const std::string advice =
        fmt::format("for {} of {}, pass {{{}}}.", fmt::join(dims, dims + rank(), " x "),
                    type().name, fmt::join(strides, strides + count, ", "));
    for (int i = 0; i < count; ++i) {
      const uint64_t stride = given_.strides[i];
      if (stride % alignment() != 0) {
        error(fmt::format("strides[{}] is {}; TMA needs a multiple of {}.", i, bytes(stride),
                          alignment()),
              (strides_count_elements()
                   ? "Strides are in bytes and leave out the innermost dimension: "
                   : "Strides are in bytes, and the tensor may need padding in memory: ") +
                  advice);
      }
      if (stride >= stride_limit) {
        error(fmt::format("strides[{}] is {}; TMA needs less than 2^40.", i, bytes(stride)),
              "Strides cannot be negative or huge: " + advice);
      }
    }
  }

  void check_element_strides() {
    for (int i = 0; i < rank(); ++i) {
      const uint32_t step = given_.element_strides[i];
      if (step >= 1 && step <= max_element_stride) continue;
      error(
          fmt::format("element_strides[{}] is {}; TMA needs 1 to {}.", i, step, max_element_stride),
          "It is a step that skips elements, not the layout of the box: pass 1 to copy all.");
      mended().element_strides[i] = 1;
    }
  }

  void check_box_extents() {
    for (int i = 0; i < rank(); ++i) {
      const uint32_t extent = given_.box[i];
      if (extent >= 1 && extent <= max_box_extent) continue;
      error(fmt::format("box[{}] is {}; TMA needs 1 to {}.", i, extent, max_box_extent),
            extent == 0 ? "Give each dimension an extent, 1 if the box is flat in it."
                        : "Copy a larger tile as several boxes.");
      mended().box[i] = std::clamp(extent, 1U, max_box_extent);
    }
  }

  void check_inner_box() {
    const uint64_t row_bytes = uint64_t{given_.box[0]} * type().bytes;
    const std::string row =
        fmt::format("box[0] is {} of {}, or {}", given_.box[0], type().name, bytes(row_bytes));
    uint32_t& extent = mended().box[0];
    extent = detail::round_up(extent, chunk_bytes / type().bytes);
    if (row_bytes % chunk_bytes != 0) {
      error(fmt::format("{}; TMA needs a multiple of {}.", row, chunk_bytes),
            fmt::format("Widen it to {}: a box may overhang the tensor.", extent));
    }

    const uint32_t pattern = runtime::swizzle_bytes(given_);
    if (mended().interleave == Args::Interleave::none && pattern != 0) {
      extent = std::min(extent, pattern / type().bytes);
    }
    if (!interleaved() && pattern != 0 && row_bytes > pattern) {
      error(fmt::format("{}; the {}-byte swizzle allows at most {}.", row, pattern, pattern),
            fmt::format("Narrow it to {} and copy several boxes, or use no swizzle.", extent));
    }
    if (given_.interleave == Args::Interleave::bytes32 && pattern != 32) {
      verdict_.warnings.push_back(
          {"interleave is 32 bytes, which is documented to need the 32-byte swizzle.",
           "The driver accepts this, but only that swizzle is sure to work."});
    }
  }

  // On the mended box, so that an extent which is wrong by itself is reported only once.
  void check_box_bytes() {
    const uint64_t total = runtime::box_bytes(mended());
    if (total <= max_box_bytes) return;
    uint32_t* box = mended().box.data();
    while (runtime::box_bytes(mended()) > max_box_bytes) {
      *std::max_element(box + 1, box + rank()) /= 2;
    }
    error(fmt::format("the box holds {}; an SM has {} of shared memory.", bytes(total),
                      max_box_bytes),
          fmt::format("Use a smaller box, such as {{{}}}.", fmt::join(box, box + rank(), ", ")));
  }

  void check_fill() {
    if (given_.oob_fill != Args::OobFill::nan || type().is_float) return;
    error(fmt::format("oob_fill is NaN, which {} does not have.", type().name),
          "Fill with zeros, or name a floating-point type.");
    mended().oob_fill = Args::OobFill::zero;
  }

  const Args& given_;
  TensorMapVerdict verdict_;
};

}  // namespace

TensorMapVerdict check(const TensorMapArgs& args) {
  TensorMapVerdict verdict = Checker(args).verdict();
  if (args.rank < 1) {
    // The rules saw no dimension, so they run again to mend the first.
    verdict.corrected.rank = 1;
    verdict.corrected = check(verdict.corrected).corrected;
  }
  return verdict;
}

namespace runtime {

uint32_t copied_extent(const TensorMapArgs& args, int dimension) {
  const bool ignores_step = dimension == 0 && args.interleave == Args::Interleave::none;
  return detail::ceil_div(args.box.at(dimension),
                          ignores_step ? 1 : args.element_strides.at(dimension));
}

uint64_t box_bytes(const TensorMapArgs& args) {
  uint64_t total = type_of(args).bytes;
  for (int i = 0; i < args.rank; ++i) total *= copied_extent(args, i);
  return total;
}

uint32_t swizzle_bytes(const TensorMapArgs& args) {
  return args.swizzle == Args::Swizzle::none ? 0 : chunk_bytes << static_cast<int>(args.swizzle);
}

void mend_for_blackwell(EncodedTensorMap& map, const TensorMapArgs& args, int driver_version) {
  constexpr int last_faulty_driver = 13010;
  constexpr double window_bytes = 128 * 1024;
  constexpr int window_bit = 85;
  double span = static_cast<double>(args.dims[0]) * type_of(args).bytes;
  for (int i = 1; i < args.rank; ++i)
    span += static_cast<double>(args.dims[i] - 1) * static_cast<double>(args.strides[i - 1]);
  if (driver_version <= last_faulty_driver && span < window_bytes)
    map.opaque[window_bit / 64] &= ~(uint64_t{1} << window_bit % 64);
}

void require_valid(const TensorMapArgs& args) {
  std::vector<std::string> lines;
  const TensorMapVerdict verdict = check(args);
  for (const auto& [problem, fix] : verdict.errors) {
    lines.push_back(fmt::format("tensor map: {}\n  {}", problem, fix));
  }
  if (!lines.empty()) fail(ErrorCode::invalid_argument, "{}", fmt::join(lines, "\n"));
}

}  // namespace runtime
}  // namespace tegula
