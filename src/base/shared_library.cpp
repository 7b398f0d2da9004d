#include "base/shared_library.hpp"

#include <dlfcn.h>

#include "base/fail.hpp"

namespace tegula {

SharedLibrary::SharedLibrary(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw Error(ErrorCode::unavailable, dlerror());
  handle_.reset(handle, dlclose);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_.get(), symbol);
  if (address == nullptr) fail(ErrorCode::unavailable, "a loaded library lacks {}", symbol);
  return address;
}

}  // namespace tegula
