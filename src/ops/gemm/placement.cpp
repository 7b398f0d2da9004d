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

}  // namespace

runtime::Backend& device_of(const GemmArgs& args) {
  runtime::Backend* const chosen = args.options.device ? &args.options.device->backend() : nullptr;
  const char* first = nullptr;
  runtime::Backend* owner = nullptr;
  for_each_pointer(args, [&](const char* name, const void* pointer) {
    runtime::Backend* const here = owner_of(pointer, chosen, args.stream);
    if (first == nullptr) {
      first = name;
      owner = here;
    } else if (here != owner) {
      fail(invalid, "gemm: {} is {}, but {} is {}.\n  Copy them to one device.", name, where(here),
           first, where(owner));
    }
  });

  if (chosen == nullptr) {
    if (first == nullptr) return backends::preferred();
    return owner != nullptr ? *owner : backends::for_host_data();
  }
  if (first != nullptr && owner != (chosen->uses_host_memory() ? nullptr : chosen)) {
    fail(invalid,
         "gemm: options.device is {}, but {} is {}.\n  Copy the data there, or leave the option "
         "out.",
         chosen->name(), first, where(owner));
  }
  return *chosen;
}

void wait_for_stream(const GemmArgs& args) {
  if (const runtime::Backend* gpu = backends::capturing_gpu(args.stream)) {
    fail(invalid,
         "gemm: stream is capturing a graph, but the data is in host memory.\n  Copy it to {}.",
         gpu->name());
  }
  // A default stream matters only if a GPU can reach the memory.
  runtime::Backend* gpu = nullptr;
  for_each_pointer(args, [&](const char* /*name*/, const void* pointer) {
    if (gpu == nullptr) gpu = backends::place_of(pointer).gpu;
  });
  backends::wait_for(args.stream, gpu);
}

}  // namespace tegula::ops
