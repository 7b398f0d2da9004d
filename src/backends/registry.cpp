#include "backends/registry.hpp"

#include "backends/cpu/cpu.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/emulator/emulator.hpp"
#include "backends/hip/hip.hpp"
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

bool names_gpu(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() &&
         name.find_first_not_of("0123456789", prefix.size()) == std::string_view::npos;
}

runtime::Backend& find(std::string_view argument, std::string_view name) {
  const bool is_cuda = names_gpu(name, "cuda:");
  const bool is_hip = names_gpu(name, "hip:");
  for (runtime::Backend* backend : is_cuda  ? cuda::backends()
                                   : is_hip ? hip::backends()
                                            : host_backends()) {
    if (backend->name() == name) return *backend;
  }
  if (is_cuda || is_hip) {
    fail(ErrorCode::unavailable, "{}: \"{}\" is not here: {}.\n  Use one of {}.", argument, name,
         is_cuda ? cuda::status() : hip::status(), valid_names());
  }
  fail(ErrorCode::invalid_argument, "{}: \"{}\" is not a device.\n  Use one of {}.", argument, name,
       valid_names());
}

}  // namespace

runtime::Backend& by_name(std::string_view name) { return find("device", name); }

std::vector<runtime::Backend*> all() {
  std::vector<runtime::Backend*> backends = cuda::backends();
  for (runtime::Backend* backend : hip::backends()) backends.push_back(backend);
  for (runtime::Backend* backend : host_backends()) backends.push_back(backend);
  return backends;
}

runtime::Backend& preferred() {
  const std::string_view name = environment("TEGULA_DEVICE");
  return name.empty() ? *all().front() : find("TEGULA_DEVICE", name);
}

bool has_running_driver() { return cuda::is_running() || hip::is_running(); }

runtime::Place place_of(const void* pointer) {
  const runtime::Place place = cuda::place_of(pointer);
  return place.kind != runtime::Place::Kind::unknown ? place : hip::place_of(pointer);
}

runtime::Backend* capturing_gpu(Stream stream) {
  runtime::Backend* const gpu = cuda::capturing_gpu(stream);
  return gpu != nullptr ? gpu : hip::capturing_gpu(stream);
}

void wait_for(Stream stream, runtime::Backend* gpu) {
  cuda::wait_for(stream, gpu);
  hip::wait_for(stream, gpu);
}

runtime::Backend& for_host_data() {
  const std::string_view name = environment("TEGULA_DEVICE");
  return name.empty() || name.starts_with("cuda:") || name.starts_with("hip:") ? cpu::backend()
                                                                               : preferred();
}

const runtime::Compiler& compiler_for(std::string_view arch) {
  return arch.starts_with("gfx") ? hip::compiler_for(arch) : cuda::compiler_for(arch);
}

}  // namespace tegula::backends
