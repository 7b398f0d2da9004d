#include "backends/cuda/timing.hpp"

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/handles.hpp"

namespace tegula::backends::cuda {

struct GraphTimer::State {
  explicit State(const Gpu& on) : gpu(on), scope(on) {}

  const Gpu& gpu;
  ContextScope scope;
  Owned<CUstream_st> stream = make_stream();
  Owned<CUevent_st> start = make_event();
  Owned<CUevent_st> stop = make_event();
  Owned<CUgraphExec_st> graph = {nullptr, driver().cuGraphExecDestroy};
  size_t node_count = 0;
};

GraphTimer::GraphTimer(Device device) : state_(std::make_shared<State>(gpu_of(device.backend()))) {}

Stream GraphTimer::stream() const { return state_->stream.get(); }

size_t GraphTimer::node_count() const { return state_->node_count; }

void GraphTimer::capture(const std::function<void(Stream)>& enqueue) {
  const ContextScope scope(state_->gpu);
  CUstream stream = state_->stream.get();
  state_->graph.reset();
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "begin a capture");
  CUgraph graph = nullptr;
  try {
    enqueue(stream);
  } catch (...) {
    if (driver().cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream, &graph), "end a capture");
  const Owned<CUgraph_st> recorded(graph, driver().cuGraphDestroy);
  state_->node_count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &state_->node_count), "count a graph's nodes");

  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  state_->graph.reset(executable);
  check(driver().cuGraphUpload(executable, stream), "upload a graph");
}

double GraphTimer::replay(int count) {
  const ContextScope scope(state_->gpu);
  CUstream stream = state_->stream.get();
  check(driver().cuEventRecord(state_->start.get(), stream), "start a timer");
  for (int i = 0; i < count; ++i) {
    check(driver().cuGraphLaunch(state_->graph.get(), stream), "launch a graph");
  }
  check(driver().cuEventRecord(state_->stop.get(), stream), "stop a timer");
  check(driver().cuStreamSynchronize(stream), "finish a graph");
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, state_->start.get(), state_->stop.get()),
        "read a timer");
  return milliseconds * 1e-3;
}

}  // namespace tegula::backends::cuda
