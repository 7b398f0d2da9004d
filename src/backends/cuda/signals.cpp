#include "backends/cuda/signals.hpp"

namespace tegula::backends::cuda {
namespace {

// It is only compared, and a wrong match costs no more than that quarter of a microsecond.
thread_local CUgraphNode last_signalling = nullptr;

// Null unless there is just one.
CUgraphNode last_node(CUstream stream) {
  CUstreamCaptureStatus status = {};
  const CUgraphNode* last = nullptr;
  size_t count = 0;
  const CUresult result =
      driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &last, &count);
  const bool is_known = result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return is_known && count == 1 ? *last : nullptr;
}

}  // namespace

bool starts_early([[maybe_unused]] CUgraphNode node) {
#if CUDA_VERSION >= 12030
  static const auto edges_to = TEGULA_DRIVER_FUNCTION(cuGraphNodeGetDependencies, 12030);
  CUgraphNode before = nullptr;
  CUgraphEdgeData edge = {};
  size_t count = 1;
  return edges_to(node, &before, &edge, &count) == CUDA_SUCCESS && count > 0 &&
         edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
#else
  return true;
#endif
}

bool ends_with_ordinary_kernel(CUstream stream) {
  // The graphs of older drivers have no dependent launches.
  if (driver_version_number() < 12030) return false;
  CUgraphNode last = last_node(stream);
  // Another library's kernel that starts early most likely signals too.
  return last != nullptr && last != last_signalling && !starts_early(last);
}

void note_signalling_kernel(CUstream stream) { last_signalling = last_node(stream); }

}  // namespace tegula::backends::cuda
