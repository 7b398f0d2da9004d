#include "runtime/kernel_cache.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>

#include <tegula/error.hpp>

#include "base/fork.hpp"
#include "base/log.hpp"
#include "base/thread_stack.hpp"
#include "runtime/tile_misuse.hpp"

namespace tegula::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

Binary compile(const Compiler& compiler, const KernelSource& source) try {
  const Clock::time_point start = Clock::now();
  // Compilers recurse deeply, and the caller may be a server's fiber with little stack.
  constexpr size_t stack_bytes = size_t{64} << 20;
  Binary binary;
  run_with_stack(stack_bytes, [&] { binary = compiler.compile(source); });
  binary.compiler = compiler.version();
  log("compiled {} with {} in {:.0f} ms", source.entry, binary.compiler, milliseconds_since(start));
  return binary;

} catch (const Error& error) {
  if (!is_tile_kernel(source)) throw;
  const std::optional<std::string> misuse = summarize_tile_misuse(error.what(), source.file_name);
  if (!misuse) throw;
  log("{}", error.what());
  throw Error(error.code(), *misuse);
}

detail::ParameterFacts parameter_facts(std::string_view image) {
  detail::ParameterFacts found;
  const size_t start = image.find(std::string_view(found.tag, sizeof(found.tag)));
  if (start != std::string::npos) image.copy(reinterpret_cast<char*>(&found), sizeof(found), start);
  return found;
}

// A kernel's place in the memory cache. Whoever locks it first fills it, while the others wait.
struct Slot {
  Mutex filling;
  LoadedKernel loaded;
  std::atomic<bool> is_filled = false;  // for those who must not wait
};

class MemoryCache {
 public:
  std::shared_ptr<Slot> slot_for(const Backend& backend, std::string key) {
    // Unloading may wait for a device, so it happens after the lock is released.
    std::shared_ptr<Slot> evicted;
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[{&backend, std::move(key)}];
    entry.last_used = ++uses_;
    if (entries_.size() > max_kernels_in_memory) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& item) { return item.second.last_used; });
      evicted = std::move(oldest->second.slot);
      entries_.erase(oldest);
    }
    return entry.slot;
  }

 private:
  struct Entry {
    std::shared_ptr<Slot> slot = std::make_shared<Slot>();
    uint64_t last_used = 0;
  };

  Mutex mutex_;
  std::map<std::pair<const Backend*, std::string>, Entry> entries_;
  uint64_t uses_ = 0;
};

std::shared_ptr<Slot> slot_of(Backend& backend, const KernelSource& source) {
  // Never destroyed: at exit, the driver may be gone before it.
  static auto* const cache = new MemoryCache;
  return cache->slot_for(backend, kernel_key(backend.compiler(), source));
}

}  // namespace

Binary compile_cached(const Compiler& compiler, const KernelSource& source) {
  const ForkDelay delay;
  const std::optional<std::filesystem::path> folder = cache_folder();
  if (!folder) return compile(compiler, source);

  const DiskCache cache(*folder);
  const Clock::time_point start = Clock::now();
  if (std::optional<Binary> found = cache.find(compiler, source)) {
    log("read {} from the disk cache in {:.1f} ms", source.entry, milliseconds_since(start));
    return std::move(*found);
  }
  Binary binary = compile(compiler, source);
  try {
    cache.store(compiler, source, binary);
  } catch (const Error& error) {
    log("keeping {} in memory only: {}", source.entry, error.what());
  }
  return binary;
}

bool compile_into(const DiskCache& cache, const Compiler& compiler, const KernelSource& source) {
  const ForkDelay delay;
  if (cache.find(compiler, source)) return false;
  cache.store(compiler, source, compile(compiler, source));
  return true;
}

bool is_compiled(Backend& backend, const KernelSource& source) {
  const ForkDelay delay;
  if (slot_of(backend, source)->is_filled) return true;
  const std::optional<std::filesystem::path> folder = cache_folder();
  return folder && DiskCache(*folder).find(backend.compiler(), source);
}

std::shared_ptr<const LoadedKernel> load_with_parameters(Backend& backend,
                                                         const KernelSource& source) {
  const ForkDelay delay;
  const std::shared_ptr<Slot> slot = slot_of(backend, source);
  const std::lock_guard lock(slot->filling);
  if (!slot->loaded.kernel) {
    const Binary binary = compile_cached(backend.compiler(), source);
    slot->loaded = {backend.load(binary), binary.parameter_sizes, parameter_facts(binary.image)};
    slot->is_filled = true;
  }
  return {slot, &slot->loaded};
}

std::shared_ptr<const Kernel> load_cached(Backend& backend, const KernelSource& source) {
  const std::shared_ptr<const LoadedKernel> loaded = load_with_parameters(backend, source);
  return {loaded, loaded->kernel.get()};
}

}  // namespace tegula::runtime
