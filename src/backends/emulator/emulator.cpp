#include "backends/emulator/emulator.hpp"

#include <algorithm>
#include <charconv>

#include "backends/emulator/cluster.hpp"
#include "backends/emulator/host_compiler.hpp"
#include "backends/emulator/instructions.hpp"
#include "backends/emulator/tensor_map.hpp"
#include "base/environment.hpp"
#include "base/fail.hpp"
#include "runtime/host_backend.hpp"
#include "runtime/launch_limits.hpp"

namespace tegula::backends::emulator {
namespace {

using runtime::max_block;
using runtime::max_block_threads;
using runtime::max_grid;

constexpr int threads_per_sm = 2048;
constexpr int blocks_per_sm = 32;

uint64_t seed_from_environment() {
  const std::string_view text = environment("TEGULA_EMULATOR_SEED");
  uint32_t seed = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
  if (!text.empty() && (error != std::errc() || end != text.end())) {
    fail(ErrorCode::invalid_argument,
         "TEGULA_EMULATOR_SEED: \"{}\" is not a seed.\n  Use a whole number below 2^32.", text);
  }
  return seed;
}

class EmulatedKernel final : public runtime::Kernel {
 public:
  EmulatedKernel(const plan::DeviceDescription& device, const runtime::Binary& binary)
      : device_(device), module_(binary.image) {}

  void launch(const runtime::Launch& launch, void** arguments) const override {
    check_block(launch);
    check_grid(launch);
    const Grid grid = {device_, module_, launch, arguments, seed_from_environment()};
    for (uint64_t number = 0; number < volume(launch.grid) / launch.cluster; ++number) {
      Cluster(grid, number).run();
    }
  }

  // The registers that a GPU compiler would use are unknown, and set no limit here.
  int resident_blocks(const runtime::Launch& launch) const override {
    check_block(launch);
    const int reserved = device_.shared_bytes_per_sm - device_.shared_bytes_per_block;
    const int shared_bytes = std::max(launch.shared_bytes + reserved, 1);
    const int per_sm =
        std::min({blocks_per_sm, threads_per_sm / static_cast<int>(volume(launch.block)),
                  device_.shared_bytes_per_sm / shared_bytes});
    return per_sm * device_.sm_count / launch.cluster * launch.cluster;
  }

 private:
  void check_block(const runtime::Launch& launch) const {
    const auto [x, y, z] = launch.block;
    if (std::min({x, y, z}) == 0 || std::max(x, y) > max_block_threads || z > max_block.z ||
        volume(launch.block) > max_block_threads) {
      fail(ErrorCode::invalid_argument,
           "launch: the block is {} x {} x {} threads.\n  Use 1 to {}, with at most {} along z.", x,
           y, z, max_block_threads, max_block.z);
    }
    const int room =
        device_.shared_bytes_per_block - static_cast<int>(module_.static_shared_memory().size());
    if (launch.shared_bytes < 0 || launch.shared_bytes > room) {
      fail(ErrorCode::invalid_argument,
           "launch: shared_bytes is {}.\n  On {}, this kernel has room for 0 to {}.",
           launch.shared_bytes, device_.arch, room);
    }
    const int most = device_.has_tma() ? runtime::max_cluster : 1;
    if (launch.cluster < 1 || launch.cluster > most) {
      fail(ErrorCode::invalid_argument, "launch: cluster is {}.\n  On {}, it is from 1 to {}.",
           launch.cluster, device_.arch, most);
    }
    if (launch.cluster > 1 && !module_.static_shared_memory().empty()) {
      fail(ErrorCode::unsupported,
           "launch: the emulator cannot give a cluster's blocks their own static __shared__ "
           "variables.\n  Use extern __shared__ or arch::shared_memory().");
    }
  }

  static void check_grid(const runtime::Launch& launch) {
    const auto [x, y, z] = launch.grid;
    if (std::min({x, y, z}) == 0 || x > max_grid.x || y > max_grid.y || z > max_grid.z ||
        x % launch.cluster != 0) {
      fail(ErrorCode::invalid_argument,
           "launch: the grid is {} x {} x {} blocks.\n"
           "  Use 1 to {} x {} x {}, with x a multiple of the cluster's {}.",
           x, y, z, max_grid.x, max_grid.y, max_grid.z, launch.cluster);
    }
  }

  const plan::DeviceDescription& device_;
  Module module_;
};

class EmulatedBackend final : public runtime::HostBackend {
 public:
  EmulatedBackend(const std::string& arch, HostCompiler compiler)
      : name_("emulated:" + arch),
        description_(plan::describe_architecture(arch)),
        compiler_(std::move(compiler)) {
    description_.allows_untried_code = true;
  }

  const std::string& name() const override { return name_; }

  const plan::DeviceDescription& description() const override { return description_; }

  const runtime::Compiler& compiler() override { return compiler_; }

  std::unique_ptr<runtime::Kernel> load(const runtime::Binary& binary) override {
    return std::make_unique<EmulatedKernel>(description_, binary);
  }

  EncodedTensorMap encode(const TensorMapArgs& args) override {
    if (!description_.has_tma()) {
      fail(ErrorCode::unsupported, "tensor map: {} has no TMA.\n  Use emulated:sm_90a.", name_);
    }
    return encode_tensor_map(args);
  }

 private:
  std::string name_;
  plan::DeviceDescription description_;
  HostCompiler compiler_;
};

}  // namespace

const Machine& machine() {
  static const Machine table = [] {
    Machine machine = {};
    add_warp_instructions(machine);
    add_barrier_instructions(machine);
    add_memory_instructions(machine);
    add_mbarrier_instructions(machine);
    add_tma_instructions(machine);
    add_matrix_instructions(machine);
    add_wgmma_instructions(machine);
    add_tensor_memory_instructions(machine);
    add_tcgen05_instructions(machine);
    return machine;
  }();
  return table;
}

const std::vector<runtime::Backend*>& backends() {
  static const auto* const all = new std::vector<runtime::Backend*>{
      new EmulatedBackend("sm_80", HostCompiler(80)),
      new EmulatedBackend("sm_90a", HostCompiler(90)),
      new EmulatedBackend("sm_100a", HostCompiler(100)),
      new EmulatedBackend("gfx90a", HostCompiler(0, "__gfx90a__")),
      new EmulatedBackend("gfx942", HostCompiler(0, "__gfx942__")),
      new EmulatedBackend("gfx1100", HostCompiler(0, "__GFX11__")),
      new EmulatedBackend("gfx1201", HostCompiler(0, "__gfx1201__"))};
  return *all;
}

}  // namespace tegula::backends::emulator
