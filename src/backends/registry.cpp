#include "backends/registry.hpp"

#include "backends/cpu/cpu.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/emulator/emulator.hpp"
#include "base/environment.hpp"
#include "base/fail.hpp"

namespace tegula::backends {
namespace {

// The CPU, then the emulated devices. Finding these does not start a GPU's driver.
std::vector<runtime::Backend*> host_backends() {
  std::vector<runtime::Backend*> backends = {&cpu::backend()};
  for (runtime::Backend* backend : emulator::backends()) backends.push_back(backend);
  return backends;
}

std::string valid_names() {
  std::string names;
  for (const runtime::Backend* backend : all()) {
    names += (names.empty() ? "" : ", ") + backend->name();
  }
  return names;
}

runtime::Backend& find(std::string_view argument, std::string_view name) {
  const bool is_gpu = name.starts_with("cuda:") && name.size() > 5 &&
                      name.find_first_not_of("0123456789", 5) == std::string_view::npos;
  for (runtime::Backend* backend : is_gpu ? cuda::backends() : host_backends()) {
    if (backend->name() == name) return *backend;
  }
  if (is_gpu) {
    fail(ErrorCode::unavailable, "{}: \"{}\" is not here: {}.\n  Use one of {}.", argument, name,
         cuda::status(), valid_names());
  }
  fail(ErrorCode::invalid_argument, "{}: \"{}\" is not a device.\n  Use one of {}.", argument, name,
       valid_names());
}

}  // namespace

runtime::Backend& by_name(std::string_view name) { return find("device", name); }

std::vector<runtime::Backend*> all() {
  std::vector<runtime::Backend*> backends = cuda::backends();
  for (runtime::Backend* backend : host_backends()) backends.push_back(backend);
  return backends;
}

runtime::Backend& preferred() {
  const std::string_view name = environment("TEGULA_DEVICE");
  return name.empty() ? *all().front() : find("TEGULA_DEVICE", name);
}

runtime::Backend* owner_of(const void* pointer) { return cuda::owner_of(pointer); }

runtime::Backend& for_host_data() {
  const std::string_view name = environment("TEGULA_DEVICE");
  return name.empty() || name.starts_with("cuda:") ? cpu::backend() : preferred();
}

const runtime::Compiler& compiler_for(std::string_view arch) { return cuda::compiler_for(arch); }

}  // namespace tegula::backends
