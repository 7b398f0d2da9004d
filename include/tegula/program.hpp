// Your own kernels, compiled at run time for a GPU or the emulator, and cached.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <tegula/device.hpp>
#include <tegula/device/core/number_kind.hpp>

namespace tegula {

namespace runtime {
struct KernelSource;
}

namespace tile {
class Kernel;
}

namespace detail {
// Launches with arguments that are known only at run time, as Python's are.
struct KernelBinding;

struct KernelArgument {
  const void* data;
  size_t bytes;
  NumberKind kind;
};
}  // namespace detail

struct LaunchArgs {
  Dim3 grid = {};   // in blocks; with an extent of 0, nothing runs
  Dim3 block = {};  // in threads
  int cluster = 1;  // blocks along x; it must divide the grid
  int shared_bytes = 0;
  // Lets the kernel start early. Every thread of it must call arch::wait_for_prior_kernel().
  bool dependent = false;
  StreamArgument stream = nullptr;
};

// A kernel loaded on one device. It is cheap to copy, and any thread may launch it.
class Kernel {
 public:
  // The arguments are copied bit for bit. A wrong number or size is refused, and so is an
  // integer for a floating-point parameter, or the reverse.
  template <class... Args>
  void launch(const LaunchArgs& launch, const Args&... args) const {
    static_assert(((std::is_trivially_copyable_v<Args> && !std::is_array_v<Args>)&&...),
                  "A kernel's arguments are copied bit for bit: pass a Buffer or an array as a "
                  "pointer to its data.");
    // NOLINTBEGIN(bugprone-sizeof-expression): an argument may be a pointer.
    const std::array<detail::KernelArgument, sizeof...(Args)> arguments = {
        {{std::addressof(args), sizeof(Args), detail::number_kind<Args>}...}};
    // NOLINTEND(bugprone-sizeof-expression)
    launch_erased(launch, arguments);
  }

  // How many blocks of such a launch the device holds at once: the grid of a persistent kernel.
  int resident_blocks(const LaunchArgs& launch) const;

 private:
  friend class Program;
  friend struct detail::KernelBinding;
  struct State;

  explicit Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  void launch_erased(const LaunchArgs& launch,
                     std::span<const detail::KernelArgument> arguments) const;

  // False only for a pointer to const.
  bool may_write(size_t parameter) const;

  std::shared_ptr<const State> state_;
};

// What a kernel needs of the GPU, by the compiler's report.
struct KernelResources {
  std::string symbol;
  int registers = 0;  // a thread
  int static_shared_bytes = 0;
  int stack_bytes = 0;
  int spill_bytes = 0;
  // The assembler's notes on lost speed, such as serialised wgmma instructions.
  std::vector<std::string> warnings = {};
  // For each mma of a tile kernel on an NVIDIA GPU, its instruction and how its operands arrive.
  std::vector<std::string> mmas = {};
};

struct CompiledProgram {
  std::string image;  // a cubin
  std::string log;    // all that the compiler said
  std::vector<KernelResources> kernels;
};

// Source text, which may include Tegula's device headers and nothing else.
class Program {
 public:
  // Each define is "NAME" or "NAME=VALUE". Nothing is compiled yet.
  explicit Program(std::string source, std::vector<std::string> defines = {});

  static Program from_file(const std::string& path, std::vector<std::string> defines = {});

  // `entry` is the kernel's C++ name, with its template arguments if it has any: "scale<float, 4>".
  // Throws ErrorCode::compile_failed with the compiler's log.
  Kernel kernel(Device device, std::string_view entry) const;

  // Compiles for an architecture such as "sm_90a", with no GPU. With no entry, it reports every
  // kernel that needs no template arguments.
  CompiledProgram compile(std::string_view arch, std::string_view entry = {}) const;

 private:
  friend class tile::Kernel;

  runtime::KernelSource source_of(std::string_view entry) const;

  std::string source_;
  std::string file_name_ = "kernel.cu";
  std::vector<std::string> defines_;
};

}  // namespace tegula
