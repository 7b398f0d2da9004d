#include "ops/gemm/placement.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "ops/gemm/tensors.hpp"

namespace tegula::ops {
namespace {

using Kind = runtime::Place::Kind;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

// Calls visit(name, pointer).
template <class Visit>
void for_each_pointer(const GemmArgs& args, Visit visit) {
  const auto visit_view = [&](const char* name, const ConstMatrix& view) {
    if (reinterpret_cast<uintptr_t>(view.data) >= first_real_address) visit(name, view.data);
  };
  visit_view("d", args.d);
  for_each_input(args, visit_view);
  for_each_save(args, visit_view);
  if (!args.workspace.empty()) visit_view("workspace", {.data = args.workspace.data()});
}

bool can_host_read(const void* pointer) {
  char byte = 0;
  const iovec target = {&byte, 1};
  const iovec source = {const_cast<void*>(pointer), 1};
  return process_vm_readv(getpid(), &target, 1, &source, 1, 0) == 1;
}

// The GPU that holds it, or null for the host. The caller's choice settles what the driver cannot.
runtime::Backend* owner_of(const void* pointer, runtime::Backend* chosen, Stream stream) {
  const runtime::Place place = backends::place_of(pointer);
  const bool chose_host = chosen != nullptr && chosen->uses_host_memory();
  if (place.kind == Kind::managed && chosen != nullptr) return chose_host ? nullptr : chosen;
  if (place.kind != Kind::unknown || chose_host) return place.owner();
  runtime::Backend* const capturing = backends::capturing_gpu(stream);
  if (capturing == nullptr || can_host_read(pointer)) return nullptr;
  return chosen != nullptr ? chosen : capturing;
}

std::string where(const runtime::Backend* owner) {
  return owner != nullptr ? "on " + owner->name() : "in host memory";
}

// for_each(visit) calls visit(name, pointer).
template <class ForEach>
runtime::Backend& common_device(const char* caller, ForEach for_each,
                                const std::optional<Device>& device, Stream stream) {
  runtime::Backend* const chosen = device ? &device->backend() : nullptr;
  // To ask about each pointer would take longer than a small product on the host.
  if (chosen != nullptr && chosen->uses_host_memory() && !backends::has_running_driver())
    return *chosen;
  const char* first = nullptr;
  runtime::Backend* owner = nullptr;
  for_each([&](const char* name, const void* pointer) {
    runtime::Backend* const here = owner_of(pointer, chosen, stream);
    if (first == nullptr) {
      first = name;
      owner = here;
    } else if (here != owner) {
      fail(invalid, "{}: {} is {}, but {} is {}.\n  Copy them to one device.", caller, name,
           where(here), first, where(owner));
    }
  });

  if (chosen == nullptr) {
    if (first == nullptr) return backends::preferred();
    return owner != nullptr ? *owner : backends::for_host_data();
  }
  if (first != nullptr && owner != (chosen->uses_host_memory() ? nullptr : chosen)) {
    fail(invalid,
         "{}: options.device is {}, but {} is {}.\n  Copy the data there, or leave the option "
         "out.",
         caller, chosen->name(), first, where(owner));
  }
  return *chosen;
}

template <class ForEach>
void wait_for_gpu(const char* caller, ForEach for_each, Stream stream) {
  if (!backends::has_running_driver()) return;
  if (const runtime::Backend* gpu = backends::capturing_gpu(stream)) {
    fail(invalid,
         "{}: stream is capturing a graph, but the data is in host memory.\n  Copy it to {}.",
         caller, gpu->name());
  }
  // A default stream matters only if a GPU can reach the memory.
  runtime::Backend* gpu = nullptr;
  for_each([&](const char* /*name*/, const void* pointer) {
    if (gpu == nullptr) gpu = backends::place_of(pointer).gpu;
  });
  backends::wait_for(stream, gpu);
}

}  // namespace

runtime::Backend& device_of(const GemmArgs& args) {
  return common_device(
      "gemm", [&](auto visit) { for_each_pointer(args, visit); }, args.options.device, args.stream);
}

void wait_for_stream(const GemmArgs& args) {
  wait_for_gpu(
      "gemm", [&](auto visit) { for_each_pointer(args, visit); }, args.stream);
}

runtime::Backend& device_of(const char* caller, std::span<const NamedMatrix> matrices,
                            const std::optional<Device>& device) {
  const auto for_each = [&](auto visit) {
    for (const auto& [name, matrix] : matrices) {
      if (!is_empty(matrix) && reinterpret_cast<uintptr_t>(matrix.data) >= first_real_address)
        visit(name, matrix.data);
    }
  };
  return common_device(caller, for_each, device, nullptr);
}

runtime::Backend& ready_device(const char* caller, std::span<const NamedMatrix> matrices,
                               const std::optional<Device>& device, Stream stream) {
  const auto for_each = [&](auto visit) {
    for (const auto& [name, matrix] : matrices) {
      if (is_empty(matrix)) continue;
      if (reinterpret_cast<uintptr_t>(matrix.data) < first_real_address)
        fail(invalid, "{}: {} is null.", caller, name);
      visit(name, matrix.data);
    }
  };
  runtime::Backend& backend = common_device(caller, for_each, device, stream);
  if (backend.uses_host_memory()) wait_for_gpu(caller, for_each, stream);
  return backend;
}

}  // namespace tegula::ops
