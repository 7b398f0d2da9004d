// Cache policies, for host and device code: how long L2 keeps what a kernel reads and writes.
#pragma once

#include <tegula/device/arch/annotation.hpp>
#include <tegula/device/core/access_property.hpp>

#ifndef TEGULA_FREESTANDING
#include <tegula/l2_reservation.hpp>
#endif

namespace tegula {
namespace detail {

// As a base class, it takes no room for a tag. NVRTC ignores [[no_unique_address]].
template <class Tag>
struct HeldProperty {
  TEGULA_HOST_DEVICE constexpr explicit HeldProperty(Tag /*tag*/ = {}) {}

  TEGULA_HOST_DEVICE constexpr Tag property() const { return {}; }
};

template <>
struct HeldProperty<access_property> {
  TEGULA_HOST_DEVICE constexpr explicit HeldProperty(access_property given = {}) : held_(given) {}

  TEGULA_HOST_DEVICE constexpr access_property property() const { return held_; }

 private:
  access_property held_;
};

}  // namespace detail

// Returns `pointer`, with the property on the loads and stores that a kernel makes through it. The
// pointer must be to global memory. The compiler loses the hint where it loses sight of the
// pointer.
template <class T>
TEGULA_HOST_DEVICE T* associate_access_property(T* pointer, access_property property) {
  return static_cast<T*>(arch::with_policy(pointer, static_cast<uint64_t>(property)));
}

template <class T>
TEGULA_HOST_DEVICE T* associate_access_property(T* pointer, access_property::shared /*property*/) {
  return pointer;
}

// A pointer that carries a property. `Property` is one of the tags, which takes no room, or
// access_property for one chosen at run time. A host may make one and pass it to a kernel.
template <class T, class Property = access_property>
class annotated_ptr : detail::HeldProperty<Property> {
  using Held = detail::HeldProperty<Property>;

 public:
  using Held::property;

  constexpr annotated_ptr() = default;

  TEGULA_HOST_DEVICE constexpr explicit annotated_ptr(T* pointer, Property property = {})
      : Held(property), pointer_(pointer) {}

  // To a pointer to const, or from a tag to access_property.
  template <class Other, class OtherProperty>

  requires(detail::is_same<const Other, T> || detail::is_same<Other, T>)
      TEGULA_HOST_DEVICE constexpr annotated_ptr(const annotated_ptr<Other, OtherProperty>& other)
      : Held(other.property()), pointer_(other.pointer_) {}

  TEGULA_HOST_DEVICE T* get() const { return associate_access_property(pointer_, property()); }

  TEGULA_HOST_DEVICE T* operator->() const { return get(); }

  TEGULA_HOST_DEVICE T& operator*() const { return *get(); }

  TEGULA_HOST_DEVICE T& operator[](int64_t index) const { return get()[index]; }

  TEGULA_HOST_DEVICE constexpr explicit operator bool() const { return pointer_ != nullptr; }

  TEGULA_HOST_DEVICE constexpr annotated_ptr operator+(int64_t count) const {
    return annotated_ptr(pointer_ + count, property());
  }

  TEGULA_HOST_DEVICE constexpr int64_t operator-(const annotated_ptr& other) const {
    return pointer_ - other.pointer_;
  }

  TEGULA_HOST_DEVICE constexpr bool operator==(const annotated_ptr& other) const {
    return pointer_ == other.pointer_;
  }

  // In a kernel, starts to bring the next `count` elements into L2, and does not wait for them.
  TEGULA_HOST_DEVICE void prefetch(size_t count = 1) const {
    if constexpr (!detail::is_same<Property, access_property::shared>) {
      arch::prefetch_bytes(pointer_, count * sizeof(T), access_property(property()).persists());
    }
  }

 private:
  template <class, class>
  friend class annotated_ptr;

  T* pointer_ = nullptr;
};

}  // namespace tegula
