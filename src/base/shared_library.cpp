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

bool AwaitedLibrary::is_loaded() {
  struct Search {
    std::string_view prefix;
    uint64_t known_loads;
    uint64_t loads = 0;
    bool has_found = false;
  } search = {prefix_, loads_when_absent_};

  const auto ends_search = [](dl_phdr_info* library, size_t /*size*/, void* state) -> int {
    auto& search = *static_cast<Search*>(state);
    search.loads = library->dlpi_adds;
    if (search.loads == search.known_loads) return 1;
    const std::string_view path = library->dlpi_name;
    search.has_found = path.substr(path.rfind('/') + 1).starts_with(search.prefix);
    return search.has_found;
  };
  const ForkDelay delay;
  dl_iterate_phdr(ends_search, &search);
  if (!search.has_found) loads_when_absent_ = search.loads;
  return search.has_found;
}

}  // namespace tegula
