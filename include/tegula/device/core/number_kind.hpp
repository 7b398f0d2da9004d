// Whether a kernel's parameter, or an argument for it, is an integer or a floating-point number.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula::detail {

enum class NumberKind : char { other, integer, floating };

// Types of under four bytes are `other`, since programs pass halves as their bits.
template <class T>
inline constexpr NumberKind number_kind =
    is_same<T, float> || is_same<T, double> ? NumberKind::floating
    : is_same<T, int> || is_same<T, long> || is_same<T, long long> || is_same<T, unsigned> ||
            is_same<T, unsigned long> || is_same<T, unsigned long long>
        ? NumberKind::integer
        : NumberKind::other;

}  // namespace tegula::detail
