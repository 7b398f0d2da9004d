// Scratch memory for work on a stream. It adds no node, event or memset there, since any of those
// between two kernels would keep the second from starting early.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "backends/cuda/memory.hpp"

namespace tegula::backends::cuda {

using Enqueue = std::function<void(std::byte*)>;

// One block a stream. The stream's order keeps its users apart.
class StreamWorkspaces {
 public:
  // Past this, the block of the least recently used stream is freed.
  static constexpr size_t max_streams = 64;

  void use(const Gpu& gpu, CUstream stream, size_t bytes, const Enqueue& enqueue);

  // Frees every block, once its present user is done.
  void clear();

 private:
  struct Block {
    std::mutex in_use;  // keeps one call's kernels together when threads share the stream
    std::optional<DeviceMemory> memory;
    uint64_t last_used = 0;
  };

  std::shared_ptr<Block> block_of(CUstream stream);

  std::mutex mutex_;
  std::map<unsigned long long, std::shared_ptr<Block>> blocks_;  // by the stream's id
  uint64_t uses_ = 0;
};

// Blocks lent to graphs: the calls captured on one stream share one, and the graph gives it back
// when it and its executable copies are gone.
class GraphWorkspaces {
 public:
  struct Capture {
    CUgraph graph;
    cuuint64_t id;
    CUstream stream;
    std::thread::id thread;  // tells apart the streams that the per-thread handle stands for

    bool operator==(const Capture&) const = default;
  };

  void use(const Gpu& gpu, const Capture& capture, size_t bytes, const Enqueue& enqueue);

  // Frees the blocks that were given back. Until then they serve later captures.
  void free_returned();

 private:
  struct Block {
    Block(const Gpu& gpu, size_t bytes) : memory(gpu, bytes) {}

    DeviceMemory memory;
    Capture borrower = {};
    std::atomic<bool> lent = false;
  };

  Block& spare_block(const Gpu& gpu, size_t bytes);
  static void lend(Block& block, const Capture& capture);

  std::mutex mutex_;
  std::list<Block> blocks_;
};

class Workspaces {
 public:
  explicit Workspaces(const Gpu& gpu) : gpu_(gpu) {}

  // See Backend::with_workspace.
  void use(CUstream stream, size_t bytes, const Enqueue& enqueue);

  void free_returned() { for_graphs_.free_returned(); }

  // Frees all that no graph holds.
  void make_room() {
    for_streams_.clear();
    for_graphs_.free_returned();
  }

 private:
  const Gpu& gpu_;
  StreamWorkspaces for_streams_;
  GraphWorkspaces for_graphs_;
};

}  // namespace tegula::backends::cuda
