// Streams and events that are destroyed with their owner. They need a current context.
#pragma once

#include <memory>

#include "backends/cuda/driver.hpp"

namespace tegula::backends::cuda {

// A driver's handle, and the function that destroys it.
template <class Object>
using Owned = std::unique_ptr<Object, CUresult (*)(Object*)>;

using OwnedStream = Owned<CUstream_st>;

// It does not wait for the default stream.
inline OwnedStream make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {stream, driver().cuStreamDestroy};
}

inline Owned<CUevent_st> make_event(unsigned flags = CU_EVENT_DEFAULT) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {event, driver().cuEventDestroy};
}

}  // namespace tegula::backends::cuda
