// Launches a tile kernel. Include <tegula/tile.hpp>, which includes this in host code.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <tegula/device/core/tile_signature.hpp>
#include <tegula/error.hpp>
#include <tegula/program.hpp>
#include <tegula/types.hpp>

#ifdef __CUDACC__
#include <tegula/device/tile/entry.hpp>
#endif

namespace tegula::tile {
namespace detail {

struct Argument {
  ParameterType type;
  const void* value;
};

// A kernel that nvcc has compiled into this program.
struct LinkedForm {
  void* handle;
  Signature signature;
};

}  // namespace detail

struct LaunchArgs {
  Dim3 grid = {};  // as bid() counts; with an extent of 0, nothing runs
  StreamArgument stream = nullptr;
};

// One kernel's hints. With 0, the file's TEGULA_TILE_CLUSTER or TEGULA_TILE_OCCUPANCY holds.
struct Hints {
  int cluster = 0;    // 1, 2 or 4 blocks that act as one
  int occupancy = 0;  // 1 to 8 blocks that should fit on an SM
};

// A tile kernel on one device. It is cheap to copy, and any thread may launch it.
class Kernel {
 public:
  // `function` is the C++ name of a function on tiles, with its template arguments if it has any.
  // Throws ErrorCode::compile_failed with the compiler's log.
  Kernel(Device device, const Program& program, std::string_view function);
  Kernel(Device device, const Program& program, std::string_view function, Hints hints);

#ifdef __CUDACC__
  // A function that nvcc compiles with this file, on the current CUDA device.
  template <auto Function>
  static Kernel ahead_of_time() {
    int ordinal = 0;
    require_success(cudaGetDevice(&ordinal));
    const Device device("cuda:" + std::to_string(ordinal));
    if constexpr (TEGULA_KERNEL_FED != 0) {
      // See need_feed() in device/tile/mma_notes.hpp.
      cudaFuncAttributes unfed;
      require_success(cudaFuncGetAttributes(&unfed, entry<Function, true, false>));
      if (unfed.sharedSizeBytes > 0) return from_linked<Function, true>(device);
    }
    return from_linked<Function, false>(device);
  }
#endif

  // Each argument has its parameter's type. The first call with tensors that overlap, or that TMA
  // cannot describe, may compile another form of the kernel.
  template <class... Args>
  void launch(const LaunchArgs& launch, const Args&... args) const {
    static_assert(((std::is_trivially_copyable_v<Args> && !std::is_array_v<Args>)&&...),
                  "A kernel's arguments are copied bit for bit: pass a Buffer or an array as a "
                  "pointer or a tensor_span.");
    const std::array<detail::Argument, sizeof...(Args)> arguments = {
        detail::Argument{detail::type_of<Args>, std::addressof(args)}...};
    launch_erased(launch, arguments);
  }

  // How many blocks the device holds at once: the grid of a persistent kernel.
  uint32_t resident_blocks() const;

 private:
  friend struct tegula::detail::KernelBinding;
  struct State;

  Kernel(Device device, const detail::LinkedForm& best, const detail::LinkedForm& second);

  const detail::Signature& signature() const;
  void launch_erased(const LaunchArgs& launch, std::span<const detail::Argument> arguments) const;

#ifdef __CUDACC__
  static void require_success(cudaError_t status) {
    if (status == cudaSuccess) return;
    throw Error(ErrorCode::unavailable, std::string("cannot load the tile kernel: ") +
                                            cudaGetErrorString(status) +
                                            ".\n  It needs a GPU that nvcc's -arch covers.");
  }

  // The signature depends on the architecture, so only the device's copy of it is right.
  template <auto Function, bool IsFirstForm, bool Fed>
  static detail::LinkedForm linked() {
    cudaKernel_t handle = nullptr;
    require_success(cudaGetKernel(&handle, entry<Function, IsFirstForm, Fed>));
    detail::Signature signature;
    require_success(cudaMemcpyFromSymbol(
        &signature, detail::kept_signature<Function, IsFirstForm, Fed>, sizeof(signature)));
    return {handle, signature};
  }

  template <auto Function, bool Fed>
  static Kernel from_linked(Device device) {
    constexpr bool has_one_form = !detail::Entry<Function, true, Fed>::reads_late;
    return Kernel(device, linked<Function, true, Fed>(), linked<Function, has_one_form, Fed>());
  }
#endif

  std::shared_ptr<State> state_;
};

}  // namespace tegula::tile
