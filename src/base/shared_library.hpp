#pragma once

#include <memory>
#include <string>

namespace tegula {

// A library loaded at run time, and unloaded with the last copy of this object.
class SharedLibrary {
 public:
  // A name with no slash is looked for on the loader's path. Throws ErrorCode::unavailable with the
  // loader's reason.
  explicit SharedLibrary(const std::string& name);

  // Throws ErrorCode::unavailable if there is no such symbol.
  template <class Pointer>
  Pointer find(const char* symbol) const {
    return reinterpret_cast<Pointer>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::shared_ptr<void> handle_;
};

}  // namespace tegula
