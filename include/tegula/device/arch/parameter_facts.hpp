// What the host needs to know of a kernel's parameters beside their sizes. It finds this in the
// binary, by the tag.
#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/core/number_kind.hpp>

namespace tegula::detail {

struct ParameterFacts {
  static constexpr unsigned most = 64;

  char tag[32] = "tegula parameter facts 1";
  bool is_read_only[most] = {};
  NumberKind kinds[most] = {};
};

template <class T>
inline constexpr bool points_to_const = false;
template <class T>
inline constexpr bool points_to_const<const T*> = true;

template <class Result, class... Parameters>
TEGULA_HOST_DEVICE constexpr ParameterFacts parameter_facts(Result (*)(Parameters...)) {
  // The last elements keep the arrays from being empty.
  const bool is_read_only[] = {points_to_const<Parameters>..., false};
  const NumberKind kinds[] = {number_kind<Parameters>..., NumberKind::other};
  ParameterFacts facts;
  for (unsigned i = 0; i <= sizeof...(Parameters) && i < ParameterFacts::most; ++i) {
    facts.is_read_only[i] = is_read_only[i];
    facts.kinds[i] = kinds[i];
  }
  return facts;
}

// For an entry that is no function, which has an error of its own.
TEGULA_HOST_DEVICE constexpr ParameterFacts parameter_facts(const void*) { return {}; }

}  // namespace tegula::detail
