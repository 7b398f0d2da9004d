// The choices that operations take, as a template argument or as a tag such as propagate_nan_t{}.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula::tile {

enum class rounding_mode {
  round_ties_to_even,
  round_toward_zero,
  round_toward_negative,
  round_toward_positive,
  round_approximate,
  round_full
};
enum class subnormals_rounding_mode { preserve_subnormals, round_subnormals_to_zero };
enum class nan_propagation_mode { suppress_nan, propagate_nan };
enum class view_padding { zero, positive_inf, negative_inf, nan };
enum class memory_order { relaxed, acquire, release, acq_rel };
enum class thread_scope { block, device, system };

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEGULA_CONSTANT(Mode)            \
  template <Mode Value>                  \
  struct Mode##_constant {               \
    static constexpr Mode value = Value; \
  };
TEGULA_CONSTANT(rounding_mode)
TEGULA_CONSTANT(subnormals_rounding_mode)
TEGULA_CONSTANT(nan_propagation_mode)
TEGULA_CONSTANT(view_padding)
TEGULA_CONSTANT(memory_order)
TEGULA_CONSTANT(thread_scope)
#undef TEGULA_CONSTANT

#define TEGULA_TAG(Mode, value) using value##_t = Mode##_constant<Mode::value>;
TEGULA_TAG(rounding_mode, round_ties_to_even)
TEGULA_TAG(rounding_mode, round_toward_zero)
TEGULA_TAG(rounding_mode, round_toward_negative)
TEGULA_TAG(rounding_mode, round_toward_positive)
TEGULA_TAG(rounding_mode, round_approximate)
TEGULA_TAG(rounding_mode, round_full)
TEGULA_TAG(subnormals_rounding_mode, preserve_subnormals)
TEGULA_TAG(subnormals_rounding_mode, round_subnormals_to_zero)
TEGULA_TAG(nan_propagation_mode, suppress_nan)
TEGULA_TAG(nan_propagation_mode, propagate_nan)
#undef TEGULA_TAG

#define TEGULA_TAG(Mode, value) using Mode##_##value##_t = Mode##_constant<Mode::value>;
TEGULA_TAG(view_padding, zero)
TEGULA_TAG(view_padding, positive_inf)
TEGULA_TAG(view_padding, negative_inf)
TEGULA_TAG(view_padding, nan)
TEGULA_TAG(memory_order, relaxed)
TEGULA_TAG(memory_order, acquire)
TEGULA_TAG(memory_order, release)
TEGULA_TAG(memory_order, acq_rel)
TEGULA_TAG(thread_scope, block)
TEGULA_TAG(thread_scope, device)
TEGULA_TAG(thread_scope, system)
#undef TEGULA_TAG
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tegula::tile
