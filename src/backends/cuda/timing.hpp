// Times work on a GPU by replaying a graph, which leaves the host's cost out.
#pragma once

#include <functional>
#include <memory>

#include <tegula/device.hpp>

namespace tegula::backends::cuda {

// A stream of its own, and one graph recorded from it. While it lives, the GPU has a context that
// is current on this thread, as other CUDA libraries expect.
class GraphTimer {
 public:
  // Throws ErrorCode::unsupported unless the device is a CUDA one.
  explicit GraphTimer(Device device);

  // It does not wait for the default stream.
  Stream stream() const;

  // Records what `enqueue` puts on the stream, in place of the earlier graph. None of it runs yet.
  void capture(const std::function<void(Stream)>& enqueue);

  // Runs the graph `count` times in a row, waits, and returns the GPU's seconds for them all.
  double replay(int count = 1);

  // How many kernels, copies and the like the graph holds.
  size_t node_count() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tegula::backends::cuda
