#include "backends/cuda/nvrtc.hpp"

#include <array>
#include <cstdio>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"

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
  // Where NVIDIA's wheels of CUDA 13 and 12 lie, seen from Tegula's.
  const fs::path wheels = own_library_path().parent_path() / "../../nvidia";
  folders.insert(folders.end(), {wheels / "cu13/lib", wheels / "cuda_nvrtc/lib"});
  return folders;
}

// What to try loading, in order. Bare names are left to the loader.
std::vector<fs::path> candidates() {
  if (const fs::path chosen = environment("TEGULA_NVRTC"); !chosen.empty()) return {chosen};
  std::vector<fs::path> found;
  for (const fs::path& folder : likely_folders()) {
    for (const char* name : library_names) {
      if (std::error_code ignored; fs::exists(folder / name, ignored))
        found.push_back(folder / name);
    }
  }
  found.insert(found.end(), library_names.begin(), library_names.end());
  return found;
}

// The version of the builtins beside a library, if there is exactly one.
std::optional<NvrtcVersion> version_beside(const fs::path& library) {
  std::set<NvrtcVersion> versions;
  std::error_code error;
  if (!library.has_parent_path() || !fs::is_regular_file(library, error)) return std::nullopt;
  for (fs::directory_iterator item(library.parent_path(), error), end; item != end;
       item.increment(error)) {
    const std::string name = item->path().filename();
    if (NvrtcVersion version;
        name.starts_with(builtins_prefix) &&
        std::sscanf(&name[builtins_prefix.size()], "%d.%d", &version.first, &version.second) == 2) {
      versions.insert(version);
    }
  }
  return versions.size() == 1 ? std::optional(*versions.begin()) : std::nullopt;
}

struct Choice {
  fs::path path = {};  // empty if there is none
  NvrtcVersion version = {};
  std::string failure = {};  // of the first that could not be loaded
  const Nvrtc* loaded = nullptr;
};

Choice choose(NvrtcVersion wanted) {
  Choice choice;
  for (const fs::path& path : candidates()) {
    try {
      const std::optional<NvrtcVersion> beside = version_beside(path);
      const NvrtcVersion version = beside ? *beside : Nvrtc{SharedLibrary(path)}.version();
      if (version >= wanted) return {path, version};
      if (choice.path.empty()) choice = {path, version};
    } catch (const Error& error) {
      if (choice.failure.empty()) choice.failure = error.what();
    }
  }
  return choice;
}

// It is never unloaded.
const Nvrtc* load(const Choice& choice) {
  if (choice.path.empty()) throw Error(ErrorCode::unavailable, choice.failure);
  const Nvrtc* const loaded = new Nvrtc{SharedLibrary(choice.path)};
  // Once loaded, the builtins are found by name even if their folder is not on the loader's path.
  const auto [major, minor] = loaded->version();
  const fs::path builtins =
      choice.path.parent_path() / fmt::format("{}{}.{}", builtins_prefix, major, minor);
  if (std::error_code ignored; builtins.has_parent_path() && fs::exists(builtins, ignored))
    keep_loaded(builtins);
  return loaded;
}

Mutex choosing;

// Under that mutex.
Choice& choice_for(NvrtcVersion wanted) {
  static auto* const choices = new std::map<NvrtcVersion, Choice>;
  if (!choices->contains(wanted)) choices->emplace(wanted, choose(wanted));
  return choices->at(wanted);
}

}  // namespace

NvrtcVersion Nvrtc::version() const {
  NvrtcVersion version;
  nvrtcVersion(&version.first, &version.second);
  return version;
}

const Nvrtc& nvrtc(NvrtcVersion wanted) try {
  const std::lock_guard lock(choosing);
  Choice& choice = choice_for(wanted);
  if (choice.loaded == nullptr) choice.loaded = load(choice);
  return *choice.loaded;

} catch (const Error& error) {
  fail(
      ErrorCode::unavailable,
      "NVRTC is needed to compile a kernel that is not in the cache, and cannot be loaded ({}).\n"
      "  Install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and if it is still not found "
      "set TEGULA_NVRTC to the path of {}. Or ship a cache made by `tegula warm`.",
      error.what(), library_names[0]);
}

std::string nvrtc_version(NvrtcVersion wanted) {
  const std::lock_guard lock(choosing);
  const Choice& choice = choice_for(wanted);
  if (choice.path.empty()) return "";
  return fmt::format("NVRTC {}.{}", choice.version.first, choice.version.second);
}

}  // namespace tegula::backends::cuda
