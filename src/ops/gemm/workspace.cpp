#include "ops/gemm/workspace.hpp"

#include "base/fail.hpp"
#include "plan/geometry.hpp"
#include "runtime/refusal.hpp"

namespace tegula::ops {
namespace {

using runtime::Refusal;

std::byte* aligned(std::span<std::byte> memory, int64_t bytes) {
  void* start = memory.data();
  size_t space = memory.size();
  if (std::align(plan::Workspace::alignment, bytes, start, space) == nullptr) {
    fail(ErrorCode::invalid_argument,
         "gemm: workspace has {} bytes, and this call needs {}.\n"
         "  Ask workspace_size() with the same pointers, or pass no workspace.",
         memory.size(), workspace_size(bytes));
  }
  return static_cast<std::byte*>(start);
}

}  // namespace

size_t workspace_size(int64_t bytes) { return bytes > 0 ? bytes + plan::Workspace::alignment : 0; }

void with_workspace(runtime::Backend& backend, const GemmArgs& args, int64_t bytes,
                    const std::function<void(std::byte*)>& enqueue) {
  if (!args.workspace.empty()) return enqueue(aligned(args.workspace, bytes));
  if (args.allocator) {
    const size_t size = workspace_size(bytes);
    const std::shared_ptr<void> memory = args.allocator(size);
    if (memory) return enqueue(aligned({static_cast<std::byte*>(memory.get()), size}, bytes));
    throw Refusal(Refusal::Of::workspace, ErrorCode::out_of_memory,
                  fmt::format("gemm: the allocator has no {} bytes for a workspace.", size));
  }
  bool has_begun = false;
  try {
    backend.with_workspace(args.stream, bytes, [&](std::byte* memory) {
      has_begun = true;
      enqueue(memory);
    });
  } catch (const Error& error) {
    if (has_begun || error.code() != ErrorCode::out_of_memory) throw;
    throw Refusal(Refusal::Of::workspace, error.code(), error.what());
  }
}

}  // namespace tegula::ops
