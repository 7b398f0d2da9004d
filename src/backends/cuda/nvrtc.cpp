#include "backends/cuda/nvrtc.hpp"

#include <array>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace tegula::backends::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::array library_names = {"libnvrtc.so.13", "libnvrtc.so.12"};
// NVRTC loads this companion by name. The name ends in its version, as in "13.0".
constexpr std::string_view builtins_prefix = "libnvrtc-builtins.so.";

std::vector<fs::path> likely_folders() {
  std::vector<fs::path> folders;
  std::istringstream loader_path{std::string(environment("LD_LIBRARY_PATH"))};
  for (std::string folder; std::getline(loader_path, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  for (const fs::path root :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string_view(TEGULA_CUDA_ROOT)}) {
    if (!root.empty()) folders.insert(folders.end(), {root / "lib64", root / "lib"});
  }
  return folders;
}

// What to try loading, in order. Bare names are left to the loader.
std::vector<fs::path> candidates() {
  if (const fs::path chosen = environment("TEGULA_NVRTC"); !chosen.empty()) return {chosen};
  for (const fs::path& folder : likely_folders()) {
    for (const char* name : library_names) {
      std::error_code ignored;
      if (fs::exists(folder / name, ignored)) return {folder / name};
    }
  }
  return {library_names.begin(), library_names.end()};
}

// The version of the builtins beside a library, or "" unless there is exactly one.
std::string version_beside(const fs::path& library) {
  std::string version;
  std::error_code error;
  if (!fs::is_regular_file(library, error)) return "";
  for (fs::directory_iterator item(library.parent_path(), error), end; item != end;
       item.increment(error)) {
    const std::string name = item->path().filename();
    if (!name.starts_with(builtins_prefix)) continue;
    const std::string ending = name.substr(builtins_prefix.size());
    if (ending.find('.') == std::string::npos || ending.find('.') != ending.rfind('.')) continue;
    if (!version.empty()) return "";
    version = ending;
  }
  return version;
}

// Once loaded, the builtins are found by name even if their folder is not on the loader's path.
void load_builtins_beside(const fs::path& library, std::pair<int, int> version) {
  const fs::path path = library.parent_path() /
                        fmt::format("{}{}.{}", builtins_prefix, version.first, version.second);
  std::error_code ignored;
  if (library.has_parent_path() && fs::exists(path, ignored)) {
    [[maybe_unused]] static const auto* const builtins = new SharedLibrary(path);
  }
}

const Nvrtc* load() {
  std::string reason;
  for (const fs::path& candidate : candidates()) {
    try {
      const Nvrtc loaded = {SharedLibrary(candidate)};
      load_builtins_beside(candidate, loaded.version());
      return new Nvrtc(loaded);
    } catch (const Error& error) {
      if (reason.empty()) reason = error.what();
    }
  }
  fail(
      ErrorCode::unavailable,
      "NVRTC is needed to compile a kernel that is not in the cache, and cannot be loaded ({}).\n"
      "  Install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and if it is still not found "
      "set TEGULA_NVRTC to the path of {}. Or ship a cache made by `tegula warm`.",
      reason, library_names[0]);
}

std::string find_version() {
  if (const std::string version = version_beside(candidates().front()); !version.empty()) {
    return "NVRTC " + version;
  }
  try {
    const auto [major, minor] = nvrtc().version();
    return fmt::format("NVRTC {}.{}", major, minor);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

std::pair<int, int> Nvrtc::version() const {
  std::pair<int, int> version;
  nvrtcVersion(&version.first, &version.second);
  return version;
}

const Nvrtc& nvrtc() {
  static const Nvrtc* const instance = load();
  return *instance;
}

const std::string& nvrtc_version() {
  static const auto* const version = new std::string(find_version());
  return *version;
}

}  // namespace tegula::backends::cuda
