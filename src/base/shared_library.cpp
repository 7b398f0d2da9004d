#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/fail.hpp"
#include "base/fork.hpp"

namespace tegula {
namespace {

void* open_library(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw Error(ErrorCode::unavailable, dlerror());
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name) : handle_(open_library(name), dlclose) {}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_.get(), symbol);
  if (address == nullptr) fail(ErrorCode::unavailable, "a loaded library lacks {}", symbol);
  return address;
}

void keep_loaded(const std::string& name) { open_library(name); }

std::filesystem::path own_library_path() {
  Dl_info found = {};
  dladdr(reinterpret_cast<void*>(&own_library_path), &found);
  return found.dli_fname;
}

bool is_library_loaded(std::string_view prefix) {
  const auto matches = [](dl_phdr_info* library, size_t /*size*/, void* wanted) -> int {
    const std::string_view path = library->dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with(*static_cast<std::string_view*>(wanted));
  };
  const ForkDelay delay;
  return dl_iterate_phdr(matches, &prefix) != 0;
}

}  // namespace tegula
