#include "backends/emulator/module.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <array>
#include <sstream>

#include "backends/emulator/host_compiler.hpp"
#include "backends/emulator/instructions.hpp"
#include "backends/emulator/process.hpp"
#include "backends/emulator/translation_unit.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"

// The ELF ABI's way to a module's thread-local storage, which it allocates on first use.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __tls_get_addr(const size_t* module_and_offset);

namespace tegula::backends::emulator {
namespace {

constexpr const char* library_name = "kernel.so";

// A kernel may get the addresses of one just unloaded. ThreadSanitizer cannot see the loader's own
// lock, and without this one would call that a race.
Mutex loader_mutex;

void* load(const std::string& path) {
  const std::scoped_lock lock(loader_mutex);
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

void unload(void* handle) {
  const std::scoped_lock lock(loader_mutex);
  dlclose(handle);
}

bool is_kernel_source(std::string_view line) {
  return !line.starts_with("??") && !line.starts_with(runtime::entry_file_name) &&
         line.find("device/arch/emulated/") == std::string_view::npos;
}

}  // namespace

Module::Layout Module::find_layout(void* handle) {
  link_map* link = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &link);
  Layout found = {.base = link->l_addr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* data) {
        auto& layout = *static_cast<Layout*>(data);
        if (library->dlpi_addr != layout.base) return 0;
        layout.thread_storage_id = library->dlpi_tls_modid;
        for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
          if (segment.p_type == PT_LOAD) layout.bytes = segment.p_vaddr + segment.p_memsz;
          if (segment.p_type == PT_TLS) layout.thread_storage_bytes = segment.p_memsz;
        }
        return 1;
      },
      &found);
  return found;
}

Module::Module(std::string image)
    : image_(std::move(image)), directory_(std::make_unique<TemporaryDirectory>()) {
  void* handle = load(directory_->write(library_name, image_));
  if (handle != nullptr) {
    handle_ = std::shared_ptr<void>(handle, unload);
    exports_ = static_cast<const arch::emulated::Exports*>(dlsym(handle, exported_symbol));
  }
  if (exports_ == nullptr) {
    fail(ErrorCode::unavailable,
         "emulator: cannot load the compiled kernel: {}.\n"
         "  TMPDIR must allow execution, and a sanitizer in TEGULA_EMULATOR_FLAGS must be in this "
         "program too.",
         dlerror());
  }
  *exports_->machine = &machine();
  layout_ = find_layout(handle);
  // Debuggers and sanitizers read the file later. Otherwise it goes now, so that none is left over.
  if (user_flags().empty()) directory_.reset();
}

Module::~Module() = default;

std::span<std::byte> Module::static_shared_memory() const {
  if (layout_.thread_storage_id == 0) return {};
  const std::array<size_t, 2> start = {layout_.thread_storage_id, 0};
  return {static_cast<std::byte*>(__tls_get_addr(start.data())), layout_.thread_storage_bytes};
}

Trace Module::trace_here() const {
  struct Walk {
    const Layout& layout;
    Trace trace;
  } walk = {layout_, {}};

  // The library's frames come first, and the walk ends where it leaves the kernel.
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& [layout, trace] = *static_cast<Walk*>(data);
        // A return address may belong to the line after the call.
        const uintptr_t offset = _Unwind_GetIP(frame) - 1 - layout.base;
        if (offset >= layout.bytes) return trace.empty() ? _URC_NO_REASON : _URC_END_OF_STACK;
        trace.push_back(offset);
        return _URC_NO_REASON;
      },
      &walk);
  return std::move(walk.trace);
}

std::string Module::source_lines(const Trace& trace) const {
  if (trace.empty()) return "";
  const TemporaryDirectory directory;
  std::vector<std::string> command = {"addr2line", "-i", "-e",
                                      directory.write(library_name, image_)};
  for (const uintptr_t offset : trace) command.push_back(fmt::format("{:#x}", offset));
  const ProcessResult result = run_process(command);
  if (!result.succeeded) return "\n    (addr2line, from binutils, would give the source lines)";
  std::string lines;
  std::istringstream output(result.output);
  for (std::string line; std::getline(output, line);) {
    while (line.starts_with("./")) line.erase(0, 2);
    if (is_kernel_source(line)) lines += "\n    at " + line.substr(0, line.find(" (discriminator"));
  }
  return lines;
}

}  // namespace tegula::backends::emulator
