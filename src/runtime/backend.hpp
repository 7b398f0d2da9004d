// What the library needs from a device. Every member may be called from any thread.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include <tegula/device.hpp>
#include <tegula/tensor_map.hpp>

#include "plan/device_description.hpp"
#include "runtime/compiler.hpp"

namespace tegula::runtime {

struct Launch {
  Dim3 grid = {};  // in blocks, a multiple of the cluster
  Dim3 block = {};
  int cluster = 1;  // blocks along x
  int shared_bytes = 0;
  // Lets the kernel start early. Every thread of it must call arch::wait_for_prior_kernel().
  bool dependent = false;
  Stream stream = nullptr;
  // The backend may make a dependent launch a plain one, where it knows that to be faster.
  bool may_be_plain = false;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // `arguments` points at each of the kernel's parameters.
  virtual void launch(const Launch& launch, void** arguments) const = 0;

  // How many blocks of such a launch the device can hold at once.
  virtual int resident_blocks(const Launch& launch) const = 0;

  // A hint, before the first launch: leave to the L1 cache what shared memory does not need.
  virtual void prefer_cache() const {}
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const std::string& name() const = 0;
  virtual const plan::DeviceDescription& description() const = 0;

  // Whether its memory is the host's, as on the CPU and the emulator.
  virtual bool uses_host_memory() const = 0;

  // Aligned to 256 bytes.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;

  // Between any two of host and device, after the default stream's work. Returns when it is done.
  virtual void copy(void* destination, const void* source, size_t bytes) = 0;

  virtual void synchronize(Stream stream) = 0;

  // Calls `enqueue` with scratch memory, aligned to 256 bytes, that belongs to the work it puts on
  // the stream. That holds under graph capture too, for as long as the graph lives. Its contents
  // are arbitrary, and `enqueue` must not ask for another workspace or allocate.
  virtual void with_workspace(Stream stream, size_t bytes,
                              const std::function<void(std::byte*)>& enqueue) = 0;

  // Sets up to `bytes` of L2 aside for persisting lines while the result lives. It holds how many.
  virtual std::shared_ptr<const size_t> reserve_l2(size_t /*bytes*/) { return nullptr; }

  // The CPU runs no kernels, and throws ErrorCode::unsupported from these three.
  virtual const Compiler& compiler() = 0;
  virtual std::unique_ptr<Kernel> load(const Binary& binary) = 0;
  virtual EncodedTensorMap encode(const TensorMapArgs& args) = 0;
};

}  // namespace tegula::runtime
