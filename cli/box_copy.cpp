#include "box_copy.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include <tegula/program.hpp>

#include "base/fail.hpp"
#include "ops/gemm/cpu.hpp"
#include "runtime/backend.hpp"
#include "runtime/tensor_map_rules.hpp"

namespace tegula::cli {
namespace {

using Args = TensorMapArgs;

constexpr const char* source = R"(
#include <tegula/access_property.hpp>
#include <tegula/device/arch/arch.hpp>
using namespace tegula;

template <int Rank>
TEGULA_KERNEL(32, 1) copy_box(const TEGULA_GRID_CONSTANT EncodedTensorMap map, int box_bytes,
                              int tile_bytes, uint32_t* tile) {
  const arch::SharedAddress start = arch::shared_memory();
  const arch::SharedAddress barrier = start + tile_bytes;
  if (arch::thread_index() == 0) {
    arch::init_barrier(barrier, 1);
    arch::fence_barrier_init();
    arch::arrive_expecting(barrier, box_bytes);
    arch::tma_load(start, map, arch::Origin<Rank>{}, barrier, uint64_t(access_property()));
  }
  arch::sync_block();
  arch::wait_barrier(barrier, 0);
  for (int i = arch::thread_index(); i < tile_bytes / 4; i += 32) {
    tile[i] = arch::load_shared<uint32_t>(start + 4 * i);
  }
})";

constexpr uint32_t chunk_bytes = 16;
constexpr uint32_t swizzle_line_bytes = 128;
constexpr int barrier_bytes = 8;
constexpr uint64_t allocation_alignment = 256;

// The tensor's byte at an offset. The types that round or flush get normal tf32 values.
uint8_t byte_at(const Args& args, uint64_t offset) {
  auto word = static_cast<uint32_t>((offset / 4 + 1) * 0x9e3779b97f4a7c15 >> 32);
  if (args.type >= Args::Type::f32_ftz) word = 0x38000000 | (word & 0x87ffe000);
  return static_cast<uint8_t>(word >> offset % 4 * 8);
}

// Where each row of the box starts in the tensor, or nothing if it lies outside.
std::vector<std::optional<uint64_t>> row_offsets(const Args& args) {
  std::vector<std::optional<uint64_t>> rows = {0};
  for (int dimension = 1; dimension < args.rank; ++dimension) {
    const auto inner = std::exchange(rows, {});
    for (uint64_t i = 0; i < args.box[dimension]; i += args.element_strides[dimension]) {
      for (const std::optional<uint64_t>& row : inner) {
        const bool exists = row && i < args.dims[dimension];
        rows.push_back(exists ? std::optional(*row + i * args.strides[dimension - 1])
                              : std::nullopt);
      }
    }
  }
  return rows;
}

bool is_fill(const Args& args, const uint8_t* element) {
  const uint32_t size = runtime::type_of(args).bytes;
  uint64_t bits = 0;
  std::memcpy(&bits, element, size);
  if (args.oob_fill == Args::OobFill::zero) return bits == 0;
  if (size == sizeof(double)) return std::isnan(std::bit_cast<double>(bits));
  if (size == sizeof(float)) return std::isnan(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  const auto low = static_cast<uint16_t>(bits);
  return std::isnan(args.type == Args::Type::f16 ? float(std::bit_cast<half_t>(low))
                                                 : float(std::bit_cast<bfloat16_t>(low)));
}

void require_runnable(const Args& args, int shared_bytes, Device device) {
  const plan::DeviceDescription& description = device.backend().description();
  if (!ops::runs_kernels(description)) {
    fail(ErrorCode::unavailable, "--run needs a GPU with TMA, or --device emulated:sm_90a.");
  }
  if (args.interleave != Args::Interleave::none) {
    fail(ErrorCode::unsupported, "--run cannot check an interleaved layout.");
  }
  if (shared_bytes > description.shared_bytes_per_block) {
    fail(
        ErrorCode::unsupported,
        "--run needs {} bytes of shared memory for this box and its barrier; a block on {} has {}.",
        shared_bytes, device.name(), description.shared_bytes_per_block);
  }
}

}  // namespace

BoxCopy copy_first_box(Args args, Device device) {
  const auto rows = row_offsets(args);
  const uint32_t size = runtime::type_of(args).bytes;
  const uint32_t row_bytes = args.box[0] * size;
  const uint32_t pattern = std::max(runtime::swizzle_bytes(args), chunk_bytes);
  // A row that is shorter than the swizzle still takes all of its width.
  const uint32_t pitch = std::max(row_bytes, pattern);
  const int tile_bytes =
      detail::round_up(static_cast<int>(rows.size() * pitch), swizzle_line_bytes);
  require_runnable(args, tile_bytes + barrier_bytes, device);

  // Only the box's rows are written, since the whole tensor may be huge.
  const uint64_t skew = std::bit_cast<uint64_t>(args.address) % allocation_alignment;
  const Buffer<uint8_t> tensor(device, skew + std::ranges::max(rows).value() + row_bytes);
  args.address = tensor.data() + skew;
  const EncodedTensorMap map = TensorMap(args).encode(device);
  std::vector<uint8_t> bytes(row_bytes);
  for (const std::optional<uint64_t>& row : rows) {
    if (!row) continue;
    for (uint32_t i = 0; i < row_bytes; ++i) bytes[i] = byte_at(args, *row + i);
    detail::copy(device, tensor.data() + skew + *row, bytes.data(), row_bytes);
  }

  const Buffer<uint8_t> tile(device, tile_bytes);
  Program(source)
      .kernel(device, fmt::format("copy_box<{}>", args.rank))
      .launch({.block = {32}, .shared_bytes = tile_bytes + barrier_bytes}, map,
              TensorMap(args).box_bytes(), tile_bytes, tile.data());
  const std::vector<uint8_t> loaded = tile.read();

  BoxCopy result = {.elements = rows.size() * args.box[0]};
  for (size_t number = 0; number < rows.size(); ++number) {
    for (uint32_t x = 0; x < row_bytes; x += size) {
      const size_t place = number * pitch + x;
      const size_t twist = place / swizzle_line_bytes * chunk_bytes % pattern;
      const uint8_t* const element = &loaded[place ^ twist];
      const bool is_inside = rows[number] && x / size < args.dims[0];
      bool is_right = is_inside || is_fill(args, element);
      for (uint32_t i = 0; is_inside && i < size; ++i) {
        is_right = is_right && element[i] == byte_at(args, *rows[number] + x + i);
      }
      result.wrong += is_right ? 0 : 1;
    }
  }
  return result;
}

}  // namespace tegula::cli
