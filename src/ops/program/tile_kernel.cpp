#include <cstring>
#include <optional>

#include <tegula/tile_kernel.hpp>

#include "backends/cuda/cuda.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "ops/program/tile_arguments.hpp"
#include "ops/program/tile_compile.hpp"
#include "runtime/launch_limits.hpp"
#include "runtime/mma_notes.hpp"

namespace tegula::tile {
namespace {

using detail::Signature;
using runtime::max_grid;

Signature signature_in(std::string_view image) {
  Signature signature;
  const std::string_view tag(signature.tag, sizeof(signature.tag));
  const auto bytes_at = [&](size_t start) { return image.substr(start, sizeof(signature)); };
  const size_t start = image.find(tag);
  // Debugging information may repeat it.
  bool is_unique = start != std::string::npos && bytes_at(start).size() == sizeof(signature);
  for (size_t at = start; is_unique && at != std::string::npos; at = image.find(tag, at + 1)) {
    is_unique = bytes_at(at) == bytes_at(start);
  }
  if (!is_unique) {
    fail(ErrorCode::invalid_argument,
         "program: it holds more than one tile kernel.\n"
         "  Do not name tile::entry in a source that tile::Kernel compiles.");
  }
  std::memcpy(&signature, image.data() + start, sizeof(signature));
  return signature;
}

runtime::KernelSource with_hints(runtime::KernelSource source, Hints hints) {
  const auto [cluster, occupancy] = hints;
  if (cluster != 0 && cluster != 1 && cluster != 2 && cluster != 4) {
    fail(ErrorCode::invalid_argument,
         "hints: cluster is {}.\n  It is 1, 2 or 4, or 0 for the file's default.", cluster);
  }
  if (occupancy < 0 || occupancy > 8) {
    fail(ErrorCode::invalid_argument,
         "hints: occupancy is {}.\n  It is from 1 to 8, or 0 for the file's default.", occupancy);
  }
  if (cluster != 0) source.defines.push_back(fmt::format("TEGULA_KERNEL_CLUSTER={}", cluster));
  if (occupancy != 0)
    source.defines.push_back(fmt::format("TEGULA_KERNEL_OCCUPANCY={}", occupancy));
  return source;
}

// One compilation of a kernel.
class Form {
 public:
  Form(runtime::Backend& backend, const runtime::KernelSource& source)
      : Form(backend, ops::compile_tile_kernel(backend.compiler(), source)) {}

  Form(runtime::Backend& backend, const detail::LinkedForm& linked)
      : Form(linked.signature, backends::cuda::adopt(backend, linked.handle)) {}

  const Signature& signature() const { return signature_; }

  void launch(const LaunchArgs& args, ops::TileArguments& arguments) const {
    void* bytes = arguments.data(may_read_plainly_);
    kernel_->launch(launch_of(args), &bytes);
  }

  uint32_t resident_blocks() const {
    return std::max(kernel_->resident_blocks(launch_of({})) / signature_.cluster, 1);
  }

 private:
  Form(runtime::Backend& backend, const runtime::Binary& binary)
      : Form(signature_in(binary.image), backend.load(binary)) {
    if (const int bytes = ops::feed_bytes_in(binary.image); bytes > 0)
      signature_.shared_bytes = bytes;
    may_read_plainly_ = !runtime::says_all_reads_are_seen(binary.log);
  }

  Form(const Signature& signature, std::unique_ptr<runtime::Kernel> kernel)
      : signature_(signature), kernel_(std::move(kernel)) {
    // What every block loads, such as a layer norm's weights, then stays in L1.
    if (!signature.has_ring) kernel_->prefer_cache();
  }

  // Without a ring the blocks of a cluster share nothing, so they need not run together.
  runtime::Launch launch_of(const LaunchArgs& args) const {
    return {.grid = {args.grid.x * signature_.cluster, args.grid.y, args.grid.z},
            .block = {static_cast<uint32_t>(signature_.threads)},
            .cluster = signature_.has_ring ? signature_.cluster : 1,
            .shared_bytes = signature_.shared_bytes,
            .dependent = signature_.has_ring,
            .stream = args.stream};
  }

  Signature signature_;
  std::unique_ptr<runtime::Kernel> kernel_;
  bool may_read_plainly_ = true;
};

}  // namespace

struct Kernel::State {
  State(runtime::Backend& backend, std::string_view function, Form best)
      : backend(backend), function(function), best(std::move(best)) {}

  // A form that is compiled when it is first needed.
  struct Spare {
    runtime::KernelSource source;
    std::optional<Form> form;
  };

  const Form& form_of(Spare& spare) {
    const std::lock_guard lock(mutex);
    if (!spare.form) spare.form.emplace(backend, spare.source);
    return *spare.form;
  }

  runtime::Backend& backend;
  const std::string function;
  const Form best;
  Mutex mutex;
  Spare for_any_spans;
  Spare for_overlaps;
};

Kernel::Kernel(Device device, const Program& program, std::string_view function)
    : Kernel(device, program, function, Hints{}) {}

Kernel::Kernel(Device device, const Program& program, std::string_view function, Hints hints) {
  if (function.empty()) {
    fail(ErrorCode::invalid_argument, "function: it is empty.\n  Name the function on tiles.");
  }
  const auto form = [&](std::string_view last_argument) {
    return with_hints(
        program.source_of(fmt::format("{}&{}{}>", runtime::tile_entry, function, last_argument)),
        hints);
  };
  state_ = std::make_shared<State>(device.backend(), function, Form(device.backend(), form("")));
  state_->for_any_spans.source = form("");
  state_->for_any_spans.source.defines.emplace_back("TEGULA_KERNEL_CHECKS_MAPS");
  state_->for_overlaps.source = form(", false");
}

Kernel::Kernel(Device device, const detail::LinkedForm& best, const detail::LinkedForm& second)
    : state_(std::make_shared<State>(device.backend(), "the tile kernel",
                                     Form(device.backend(), best))) {
  if (best.handle != second.handle) state_->for_overlaps.form.emplace(device.backend(), second);
}

uint32_t Kernel::resident_blocks() const { return state_->best.resident_blocks(); }

const Signature& Kernel::signature() const { return state_->best.signature(); }

void Kernel::launch_erased(const LaunchArgs& launch,
                           std::span<const detail::Argument> arguments) const {
  const Signature& signature = this->signature();
  const Dim3& grid = launch.grid;
  const uint32_t max_x = max_grid.x / signature.cluster;
  if (grid.x > max_x || grid.y > max_grid.y || grid.z > max_grid.z) {
    fail(ErrorCode::invalid_argument, "grid: {} x {} x {} exceeds the limit of {} x {} x {}.",
         grid.x, grid.y, grid.z, max_x, max_grid.y, max_grid.z);
  }
  ops::TileArguments packed(signature, state_->function, arguments);
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;

  const bool has_maps = packed.encode_maps(state_->backend);
  if (signature.reads_late && packed.overlap_matters()) {
    state_->form_of(state_->for_overlaps).launch(launch, packed);
  } else if (signature.needs_maps && !has_maps) {
    state_->form_of(state_->for_any_spans).launch(launch, packed);
  } else {
    state_->best.launch(launch, packed);
  }
}

}  // namespace tegula::tile
