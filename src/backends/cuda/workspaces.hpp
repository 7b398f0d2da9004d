// Scratch memory for the work on a stream, for callers that bring no allocator of their own.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/cuda/gpu.hpp"

namespace tegula::backends::cuda {

using Enqueue = std::function<void(std::byte*)>;

// A stream-ordered pool. Whenever a stream is waited for, it gives back what exceeds `kept_bytes`.
class MemoryPool {
 public:
  static constexpr cuuint64_t kept_bytes = cuuint64_t{64} << 20;

  explicit MemoryPool(const Gpu& gpu) : gpu_(gpu) {}

  // These two need a current context.
  std::byte* allocate(size_t bytes, CUstream stream);
  static void free(std::byte* memory, CUstream stream);

  // Gives back all that is not in use.
  void trim();

 private:
  CUmemoryPool handle();

  const Gpu& gpu_;
  std::once_flag created_;
  CUmemoryPool handle_ = nullptr;
};

// The calls that are captured on one stream share memory, which is freed when the graph and its
// executables are gone. Nodes that allocate would allow the graph only one executable. Instead its
// launches take turns: the first such call waits for an event that the last one records.
class GraphWorkspaces {
 public:
  GraphWorkspaces(const Gpu& gpu, MemoryPool& pool) : gpu_(gpu), pool_(pool) {}

  void use(CUstream stream, size_t bytes, const Enqueue& enqueue);

 private:
  struct Loan;
  // The thread tells apart the streams that the per-thread handle stands for.
  using Capture = std::tuple<cuuint64_t, CUstream, std::thread::id>;
  using ContextId = unsigned long long;

  Loan& loan_to(CUstream stream);
  CUevent take_event(ContextId context);
  void take_back(const Capture& capture);

  const Gpu& gpu_;
  MemoryPool& pool_;
  std::mutex mutex_;
  std::map<Capture, std::shared_ptr<Loan>> loans_;
  // They are never destroyed, since their context may be gone before their graph.
  std::multimap<ContextId, CUevent> spare_events_;
};

class Workspaces {
 public:
  explicit Workspaces(const Gpu& gpu) : gpu_(gpu), pool_(gpu), for_graphs_(gpu, pool_) {}

  // See Backend::with_workspace.
  void use(CUstream stream, size_t bytes, const Enqueue& enqueue);

  void make_room() { pool_.trim(); }

 private:
  const Gpu& gpu_;
  MemoryPool pool_;
  GraphWorkspaces for_graphs_;
};

}  // namespace tegula::backends::cuda
