// L2 eviction policies, as the 64-bit words that PTX's createpolicy makes.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {
namespace detail {

// The values are those of a policy word's two eviction fields.
enum class Eviction { unchanged, first, last, normal };

// Known by its members, so that no CUDA header is needed.
template <class Enum>
concept CudaAccessProperty = Enum::cudaAccessPropertyNormal == 0;

// A tag converts to the enumerator of cudaAccessProperty with this value.
template <Eviction Kind, int VendorValue>
struct VendorEvictionTag {
  static constexpr Eviction eviction = Kind;

  template <CudaAccessProperty Enum>
  TEGULA_HOST_DEVICE constexpr operator Enum() const {
    return static_cast<Enum>(VendorValue);
  }
};

template <class Tag>
concept PrimaryEviction = is_same<decltype(Tag::eviction), const Eviction>;

// The hardware has only these two for the accesses that the primary policy leaves out.
template <class Tag>
concept SecondaryEviction =
    Tag::eviction == Eviction::unchanged || Tag::eviction == Eviction::first;

}  // namespace detail

// Says how long L2 should keep what an access brings in. It is a hint: it changes no result, and
// arguments that the hardware cannot express give the default property.
class access_property {
 public:
  // Shared memory, which has no policy. Only annotated_ptr takes it.
  struct shared {};

  // Leaves a line's priority as it is.
  struct global {
    static constexpr detail::Eviction eviction = detail::Eviction::unchanged;
  };

  // Returns a line to ordinary priority.
  struct normal : detail::VendorEvictionTag<detail::Eviction::normal, 0> {};

  // Evicts a line first: for data that is used once.
  struct streaming : detail::VendorEvictionTag<detail::Eviction::first, 1> {};

  // Evicts a line last: for data that is used again and again.
  struct persisting : detail::VendorEvictionTag<detail::Eviction::last, 2> {};

  constexpr access_property() = default;

  template <detail::PrimaryEviction Primary>
  TEGULA_HOST_DEVICE constexpr access_property(Primary)
      : word_(default_word | evictions(Primary::eviction, global::eviction)) {}

  // `Primary` applies to a fraction of the accesses, rounded up to sixteenths, and `Secondary` to
  // the rest.
  template <detail::PrimaryEviction Primary, detail::SecondaryEviction Secondary = global>
  TEGULA_HOST_DEVICE constexpr access_property(Primary, float fraction, Secondary = {})
      : word_(fraction > 0
                  ? evictions(Primary::eviction, Secondary::eviction) | fraction_fields(fraction)
                  : default_word) {}

  // `Primary` applies to the first `primary_bytes` from `start`, and `Secondary` to the rest of
  // `total_bytes`, which may be at most 4 GiB.
  template <detail::PrimaryEviction Primary, detail::SecondaryEviction Secondary = global>
  TEGULA_HOST_DEVICE access_property(const void* start, size_t primary_bytes, size_t total_bytes,
                                     Primary, Secondary = {})
      : word_(0 < primary_bytes && primary_bytes <= total_bytes && total_bytes <= max_range_bytes
                  ? evictions(Primary::eviction, Secondary::eviction) |
                        range_fields(reinterpret_cast<uint64_t>(start), primary_bytes, total_bytes)
                  : default_word) {}

  // The word that instructions take as their cache hint.
  TEGULA_HOST_DEVICE constexpr explicit operator uint64_t() const { return word_; }

  // Whether the primary policy is `persisting`.
  TEGULA_HOST_DEVICE constexpr bool persists() const {
    return (word_ >> primary & 3) == static_cast<uint64_t>(detail::Eviction::last);
  }

  // Whether it is `streaming`.
  TEGULA_HOST_DEVICE constexpr bool streams() const {
    return (word_ >> primary & 3) == static_cast<uint64_t>(detail::Eviction::first);
  }

  TEGULA_HOST_DEVICE constexpr bool operator==(const access_property& other) const {
    return word_ == other.word_;
  }

 private:
  // Where each field of the word starts.
  enum Field { block_count = 37, first_block = 44, scale = 52, secondary = 56, primary = 57 };

  static constexpr uint64_t valid_bit = 1UL << 60;
  static constexpr uint64_t range_bit = 1UL << 59;
  static constexpr uint64_t default_word = valid_bit | 15UL << scale;
  static constexpr uint64_t max_range_bytes = 1UL << 32;

  // A range is cut into at most 128 blocks, each 4 KiB times a power of two.
  static constexpr uint64_t range_blocks = 128;
  static constexpr uint64_t smallest_block_bytes = 4096;

  TEGULA_HOST_DEVICE static constexpr uint64_t evictions(detail::Eviction hit,
                                                         detail::Eviction miss) {
    return valid_bit | static_cast<uint64_t>(hit) << primary |
           static_cast<uint64_t>(miss) << secondary;
  }

  TEGULA_HOST_DEVICE static constexpr uint64_t fraction_fields(float fraction) {
    const float sixteenths = 16 * detail::min(fraction, 1.0F);
    const auto whole = static_cast<uint64_t>(sixteenths);
    return (static_cast<float>(whole) == sixteenths ? whole - 1 : whole) << scale;
  }

  TEGULA_HOST_DEVICE static constexpr uint64_t range_fields(uint64_t start, uint64_t primary_bytes,
                                                            uint64_t total_bytes) {
    uint64_t doublings = 0;
    while (range_blocks * smallest_block_bytes << doublings < total_bytes) ++doublings;
    const uint64_t block_bytes = smallest_block_bytes << doublings;
    const uint64_t touched = detail::ceil_div(start % block_bytes + primary_bytes, block_bytes);
    return range_bit | doublings << scale | start / block_bytes % range_blocks << first_block |
           detail::min(touched, range_blocks - 1) << block_count;
  }

  uint64_t word_ = default_word;
};

}  // namespace tegula
