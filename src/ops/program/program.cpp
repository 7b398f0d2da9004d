#include <algorithm>

#include <tegula/program.hpp>

#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "ops/program/source.hpp"
#include "ops/program/tile_compile.hpp"
#include "runtime/code_object.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/launch_limits.hpp"
#include "runtime/mma_notes.hpp"
#include "runtime/ptx.hpp"

namespace tegula {
namespace {

constexpr size_t max_source_bytes = size_t{16} << 20;

// A compiler would take what follows a line break for source, and drop what follows a null.
void require_one_line(std::string_view argument, std::string_view text) {
  const size_t end = text.find_first_of(std::string_view("\n\r\0", 3));
  if (end != std::string_view::npos) {
    fail(ErrorCode::invalid_argument, "{}: a line break or a null byte follows \"{}\".", argument,
         text.substr(0, end));
  }
}

void require_define(std::string_view define) {
  require_one_line("define", define);
  const std::string_view name = define.substr(0, define.find('='));
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, is_word)) {
    fail(ErrorCode::invalid_argument,
         "define: \"{}\" does not start with a macro's name.\n  Write NAME or NAME=VALUE.", define);
  }
}

void require_within(std::string_view argument, Dim3 extents, Dim3 limit) {
  if (extents.x > limit.x || extents.y > limit.y || extents.z > limit.z) {
    fail(ErrorCode::invalid_argument, "{}: {} x {} x {} exceeds the limit of {} x {} x {}.",
         argument, extents.x, extents.y, extents.z, limit.x, limit.y, limit.z);
  }
}

// Checks all but the grid.
runtime::Launch checked(const LaunchArgs& launch, const runtime::Backend& backend) {
  require_within("block", launch.block, runtime::max_block);
  const uint32_t threads = launch.block.x * launch.block.y * launch.block.z;
  if (threads == 0 || threads > runtime::max_block_threads) {
    fail(ErrorCode::invalid_argument, "block: {} threads are not between 1 and {}.", threads,
         runtime::max_block_threads);
  }
  if (launch.cluster < 1 || launch.cluster > runtime::max_cluster) {
    fail(ErrorCode::invalid_argument, "cluster: {} blocks are not between 1 and {}.",
         launch.cluster, runtime::max_cluster);
  }
  const int max_shared_bytes = backend.description().shared_bytes_per_block;
  if (launch.shared_bytes < 0 || launch.shared_bytes > max_shared_bytes) {
    fail(ErrorCode::invalid_argument, "shared_bytes: {} is not between 0 and {}, the most on {}.",
         launch.shared_bytes, max_shared_bytes, backend.name());
  }
  return {launch.grid,         launch.block,     launch.cluster,
          launch.shared_bytes, launch.dependent, launch.stream};
}

void require_arguments(std::string_view entry, const runtime::LoadedKernel& kernel,
                       std::span<const detail::KernelArgument> given) {
  using enum detail::NumberKind;
  constexpr const char* advice = "Arguments are not converted: cast it to the parameter's type.";
  const std::vector<int>& sizes = kernel.parameter_sizes;
  if (given.size() != sizes.size()) {
    fail(ErrorCode::invalid_argument, "arguments: {} takes {}, and was given {}.", entry,
         sizes.size(), given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const auto [data, bytes, kind] = given[i];
    if (bytes != static_cast<size_t>(sizes[i])) {
      fail(ErrorCode::invalid_argument,
           "argument {} of {}: it has {} bytes, and the parameter has {}.\n  {}", i + 1, entry,
           bytes, sizes[i], advice);
    }
    const auto wanted = i < detail::ParameterFacts::most ? kernel.parameter_facts.kinds[i] : other;
    if (kind == wanted || kind == other || wanted == other) continue;
    // Zero has the same bits as either.
    if (std::ranges::count(std::span(static_cast<const char*>(data), bytes), 0) == sizes[i])
      continue;
    const auto name = [](auto of) {
      return of == integer ? "an integer" : "a floating-point number";
    };
    fail(ErrorCode::invalid_argument, "argument {} of {}: it is {}, and the parameter is {}.\n  {}",
         i + 1, entry, name(kind), name(wanted), advice);
  }
}

}  // namespace

struct Kernel::State {
  const runtime::Backend* backend;
  std::string entry;
  std::shared_ptr<const runtime::LoadedKernel> loaded;
};

void Kernel::launch_erased(const LaunchArgs& launch,
                           std::span<const detail::KernelArgument> arguments) const {
  require_arguments(state_->entry, *state_->loaded, arguments);
  const runtime::Launch valid = checked(launch, *state_->backend);
  require_within("grid", launch.grid, runtime::max_grid);
  if (launch.grid.x % launch.cluster != 0) {
    fail(ErrorCode::invalid_argument,
         "grid: {} blocks along x are not a multiple of the cluster's {}.\n  Round the grid up.",
         launch.grid.x, launch.cluster);
  }
  if (launch.grid.x == 0 || launch.grid.y == 0 || launch.grid.z == 0) return;
  std::vector<void*> pointers(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = const_cast<void*>(arguments[i].data);
  state_->loaded->kernel->launch(valid, pointers.data());
}

bool Kernel::may_write(size_t parameter) const {
  return parameter >= detail::ParameterFacts::most ||
         !state_->loaded->parameter_facts.is_read_only[parameter];
}

int Kernel::resident_blocks(const LaunchArgs& launch) const {
  return state_->loaded->kernel->resident_blocks(checked(launch, *state_->backend));
}

Program::Program(std::string source, std::vector<std::string> defines)
    : source_(std::move(source)), defines_(std::move(defines)) {
  if (source_.size() > max_source_bytes) {
    fail(ErrorCode::invalid_argument, "source: {} bytes exceed the limit of {}.", source_.size(),
         max_source_bytes);
  }
  if (const size_t null = source_.find('\0'); null != std::string::npos) {
    fail(ErrorCode::invalid_argument, "source: byte {} is null.\n  Pass UTF-8 text.", null);
  }
  if (source_.starts_with(byte_order_mark)) source_.erase(0, byte_order_mark.size());
  for (const std::string& define : defines_) require_define(define);
}

Program Program::from_file(const std::string& path, std::vector<std::string> defines) {
  require_one_line("path", path);
  Program program(read_file(path, max_source_bytes), std::move(defines));
  program.file_name_ = path;
  return program;
}

runtime::KernelSource Program::source_of(std::string_view entry) const {
  require_one_line("entry", entry);
  return ops::prepared({source_, std::string(entry), file_name_, defines_});
}

Kernel Program::kernel(Device device, std::string_view entry) const {
  if (entry.empty()) fail(ErrorCode::invalid_argument, "entry: it is empty.\n  Name the kernel.");
  const runtime::KernelSource source = source_of(entry);
  return Kernel(std::make_shared<Kernel::State>(Kernel::State{
      &device.backend(), source.entry, runtime::load_with_parameters(device.backend(), source)}));
}

CompiledProgram Program::compile(std::string_view arch, std::string_view entry) const {
  const runtime::KernelSource source = source_of(entry);
  const auto compile = is_tile_kernel(source) ? ops::compile_tile_kernel : runtime::compile_cached;
  const runtime::Binary binary = compile(backends::compiler_for(arch), source);
  std::vector<KernelResources> kernels = runtime::code_object::is_one(binary.image)
                                             ? runtime::code_object::kernel_resources(binary.image)
                                             : runtime::kernel_resources(binary.log);
  if (!entry.empty()) {
    std::erase_if(kernels, [&](const auto& kernel) { return kernel.symbol != binary.symbol; });
    for (KernelResources& kernel : kernels) kernel.mmas = runtime::mma_descriptions(binary.log);
  }
  return {binary.image, binary.log, std::move(kernels)};
}

}  // namespace tegula
