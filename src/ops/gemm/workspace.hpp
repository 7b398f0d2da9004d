// Where a product's scratch memory comes from.
#pragma once

#include <tegula/gemm.hpp>

#include "runtime/backend.hpp"

namespace tegula::ops {

// What a caller must supply. It includes the slack to align any address.
size_t workspace_size(int64_t bytes);

// Calls `enqueue` with so many bytes: the caller's own, or its allocator's, or the backend's.
// Throws a runtime::Refusal if there is no such memory.
void with_workspace(runtime::Backend& backend, const GemmArgs& args, int64_t bytes,
                    const std::function<void(std::byte*)>& enqueue);

}  // namespace tegula::ops
