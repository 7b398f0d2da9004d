#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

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

// Loads a library until the process ends. Throws as SharedLibrary does.
void keep_loaded(const std::string& name);

// The file that this code was loaded from.
std::filesystem::path own_library_path();

// Watches for the process to load a library whose file name starts so.
class AwaitedLibrary {
 public:
  constexpr explicit AwaitedLibrary(std::string_view prefix) : prefix_(prefix) {}

  bool is_loaded();

 private:
  std::string_view prefix_;
  // How many libraries had ever been loaded when a search last failed. It takes microseconds.
  std::atomic<uint64_t> loads_when_absent_ = 0;
};

}  // namespace tegula
