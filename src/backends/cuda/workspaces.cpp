#include "backends/cuda/workspaces.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/handles.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace tegula::backends::cuda {

std::byte* MemoryPool::allocate(size_t bytes, CUstream stream) {
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAllocFromPoolAsync(&address, bytes, handle(), stream);
  if (result != CUDA_SUCCESS)
    fail_to(fmt::format("allocate {} bytes of workspace on {}", bytes, gpu_.name()), result);
  return std::bit_cast<std::byte*>(address);
}

void MemoryPool::free(std::byte* memory, CUstream stream) {
  const RelaxedCapture relaxed;
  driver().cuMemFreeAsync(address_of(memory), stream);
}

void MemoryPool::trim() {
  const ContextScope scope(gpu_);
  const RelaxedCapture relaxed;
  if (gpu_.has_memory_pools()) driver().cuMemPoolTrimTo(handle(), 0);
}

CUmemoryPool MemoryPool::handle() {
  if (!gpu_.has_memory_pools()) {
    fail(ErrorCode::out_of_memory,
         "{} has no memory pools to take a workspace from.\n  Pass a workspace of your own.",
         gpu_.name());
  }
  std::call_once(created_, [&] {
    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_.device()};
    check(driver().cuMemPoolCreate(&handle_, &properties), "create a memory pool");
    const auto set = [&](CUmemPool_attribute attribute, auto value) {
      check(driver().cuMemPoolSetAttribute(handle_, attribute, &value), "set up a memory pool");
    };
    set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept_bytes);
    // One stream would otherwise wait for another to be done with the memory.
    set(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0);
  });
  return handle_;
}

struct GraphWorkspaces::Loan {
  GraphWorkspaces& lender;
  Capture capture;
  ContextId context;
  CUevent turn;
  // Only the last block serves new calls, but earlier nodes point into the others.
  std::vector<std::byte*> blocks = {};
  size_t last_block_bytes = 0;
  CUgraphNode record = nullptr;
  std::vector<CUgraphNode> before_record = {};

  // Moves the node that ends the graph's turn behind what the stream has captured so far.
  void record_after(CUstream stream) {
    constexpr const char* action = "order the launches of a graph";
    CUstreamCaptureStatus status = {};
    CUgraph graph = nullptr;
    const CUgraphNode* last = nullptr;
    size_t count = 0;
    check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, &count), action);
    const std::vector<CUgraphNode> earlier = std::exchange(before_record, {last, last + count});
    if (record == nullptr) {
      return check(driver().cuGraphAddEventRecordNode(&record, graph, last, count, turn), action);
    }
    // With the old edges left in, every call would become a branch, which slows the graph.
    for (CUgraphNode node : earlier)
      check(driver().cuGraphRemoveDependencies(graph, &node, &record, 1), action);
    for (CUgraphNode node : before_record)
      check(driver().cuGraphAddDependencies(graph, &node, &record, 1), action);
  }
};

void GraphWorkspaces::use(CUstream stream, size_t bytes, const Enqueue& enqueue) {
  const std::lock_guard lock(mutex_);
  const RelaxedCapture relaxed;
  Loan& loan = loan_to(stream);
  if (loan.last_block_bytes < bytes) {
    // Doubling bounds what the outgrown blocks waste.
    const size_t size = std::max(bytes, std::min(2 * loan.last_block_bytes, 2 * bytes));
    const OwnedStream aside = make_stream();
    loan.blocks.push_back(pool_.allocate(size, aside.get()));
    loan.last_block_bytes = size;
    check(driver().cuStreamSynchronize(aside.get()), "allocate a graph's workspace");
  }
  if (loan.record == nullptr) {
    check(driver().cuStreamWaitEvent(stream, loan.turn, CU_EVENT_WAIT_EXTERNAL),
          "order the launches of a graph");
  }
  enqueue(loan.blocks.back());
  loan.record_after(stream);
}

GraphWorkspaces::Loan& GraphWorkspaces::loan_to(CUstream stream) {
  CUstreamCaptureStatus status = {};
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  check(driver().cuStreamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr),
        "use the stream");
  const bool is_per_thread = stream == CU_STREAM_PER_THREAD;
  const Capture capture = {id, stream,
                           is_per_thread ? std::this_thread::get_id() : std::thread::id()};
  if (const auto found = loans_.find(capture); found != loans_.end()) return *found->second;

  ContextId context = 0;
  check(driver().cuCtxGetId(nullptr, &context), "read the current context");
  const auto loan = std::make_shared<Loan>(Loan{*this, capture, context, take_event(context)});
  // The driver calls this on a thread of its own, where no CUDA call is allowed.
  const CUhostFn give_back = [](void* returned) {
    const Loan& ended = *static_cast<Loan*>(returned);
    std::thread(&GraphWorkspaces::take_back, &ended.lender, ended.capture).detach();
  };
  CUuserObject object = nullptr;
  check(driver().cuUserObjectCreate(&object, loan.get(), give_back, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "tie a workspace to the graph");
  loans_.emplace(capture, loan);
  const CUresult retained = driver().cuGraphRetainUserObject(graph, object, 1, 0);
  // If the graph took no reference, this ends the loan.
  driver().cuUserObjectRelease(object, 1);
  check(retained, "tie a workspace to the graph");
  return *loan;
}

CUevent GraphWorkspaces::take_event(ContextId context) {
  if (const auto spare = spare_events_.extract(context)) return spare.mapped();
  return make_event(CU_EVENT_DISABLE_TIMING).release();
}

void GraphWorkspaces::take_back(const Capture& capture) try {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Loan> loan = loans_.extract(capture).mapped();
  spare_events_.emplace(loan->context, loan->turn);
  const ContextScope scope(gpu_);
  const RelaxedCapture relaxed;
  const OwnedStream aside = make_stream();
  for (std::byte* block : loan->blocks) MemoryPool::free(block, aside.get());
  check(driver().cuStreamSynchronize(aside.get()), "free a graph's workspace");

} catch (const Error& error) {
  // The process is ending, or the GPU has failed.
  log("{}", error.what());
}

void Workspaces::use(CUstream stream, size_t bytes, const Enqueue& enqueue) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const ContextScope scope(gpu_);
  check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    fail_to("use the stream", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) return for_graphs_.use(stream, bytes, enqueue);

  const auto give_back = [&](std::byte* memory) { MemoryPool::free(memory, stream); };
  const std::unique_ptr<std::byte, decltype(give_back)> memory(pool_.allocate(bytes, stream),
                                                               give_back);
  enqueue(memory.get());
}

}  // namespace tegula::backends::cuda
