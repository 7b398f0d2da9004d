#include "backends/emulator/tensor_map.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "runtime/tensor_map_rules.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr uint32_t box_alignment = 128;

struct TensorMap {
  static constexpr uint32_t valid = 0x6d72'6e74;

  uint32_t mark;
  uint8_t rank;
  uint8_t swizzle_bytes;
  bool is_tf32;
  const char* unmodelled;  // the feature that keeps a kernel from using it, or null
  std::byte* address;
  std::array<int64_t, Box::max_rank> dims;
  std::array<int64_t, Box::max_rank> strides;  // in bytes; the first is an element's size
  std::array<uint16_t, Box::max_rank> box;     // the elements that are copied
  std::array<uint8_t, Box::max_rank> steps;
};

static_assert(sizeof(TensorMap) <= sizeof(EncodedTensorMap));

const char* unmodelled_feature(const TensorMapArgs& args) {
  using enum TensorMapArgs::Type;
  if (args.interleave != TensorMapArgs::Interleave::none) return "an interleaved layout";
  if (args.oob_fill != TensorMapArgs::OobFill::zero) return "NaN fill";
  if (args.type == f32_ftz || args.type == tf32_ftz) return "a type that flushes to zero";
  return nullptr;
}

TensorMap decode(const EncodedTensorMap& encoded) {
  TensorMap map;
  std::memcpy(&map, &encoded, sizeof(map));
  if (map.mark != TensorMap::valid) {
    report("invalid tensor map: it was not encoded for an emulated device.");
  }
  return map;
}

// Where the box's row of this number starts in the tensor, or null if it is outside.
std::byte* find_row(const TensorMap& map, Box at, int number) {
  uint64_t offset = 0;  // which wraps around, like the hardware's
  for (int i = 1; i < map.rank; number /= map.box[i++]) {
    const int64_t index = int64_t{at.coordinates[i]} + number % map.box[i] * map.steps[i];
    if (index < 0 || index >= map.dims[i]) return nullptr;
    offset += static_cast<uint64_t>(index) * map.strides[i];
  }
  return map.address + static_cast<int64_t>(offset);
}

}  // namespace

EncodedTensorMap encode_tensor_map(const TensorMapArgs& args) {
  runtime::require_valid(args);
  TensorMap map = {};
  map.mark = TensorMap::valid;
  map.rank = args.rank;
  map.swizzle_bytes = std::max(runtime::swizzle_bytes(args), unswizzled);
  map.is_tf32 = args.type == TensorMapArgs::Type::tf32;
  map.unmodelled = unmodelled_feature(args);
  map.address = static_cast<std::byte*>(const_cast<void*>(args.address));
  for (int i = 0; i < args.rank; ++i) {
    map.dims[i] = static_cast<int64_t>(args.dims[i]);
    map.strides[i] =
        static_cast<int64_t>(i == 0 ? runtime::type_of(args).bytes : args.strides[i - 1]);
    map.box[i] = runtime::copied_extent(args, i);
    map.steps[i] = args.element_strides[i];
  }
  EncodedTensorMap encoded = {};
  std::memcpy(&encoded, &map, sizeof(map));
  return encoded;
}

void check_tensor_map(const EncodedTensorMap& encoded) { decode(encoded); }

const void* tensor_address(const EncodedTensorMap& encoded) { return decode(encoded).address; }

void check_box(const EncodedTensorMap& encoded, Box at) {
  const TensorMap map = decode(encoded);
  if (map.unmodelled != nullptr) {
    report("invalid tensor map: the emulator cannot copy with {}.", map.unmodelled);
  }
  if (at.rank != map.rank) {
    report("invalid tensor map: it has a rank other than the instruction's {}.", at.rank);
  }
  if (at.coordinates[0] * map.strides[0] % chunk_bytes != 0) {
    report("misaligned access: a TMA box starts at x = {}, which is not a multiple of 16 bytes.",
           at.coordinates[0]);
  }
}

TmaCopy start_copy(const EncodedTensorMap& encoded, Box at, SharedAddress start) {
  check_box(encoded, at);
  if (start % box_alignment != 0) {
    report("misaligned access: a TMA box lies {} bytes past a multiple of {} in shared memory.",
           start % box_alignment, box_alignment);
  }
  const TensorMap map = decode(encoded);
  const int64_t row_bytes = map.dims[0] * map.strides[0];
  const int64_t first_byte = at.coordinates[0] * map.strides[0];
  const int64_t end_byte = first_byte + map.box[0] * map.strides[0];

  const int rows = std::reduce(&map.box[1], &map.box[1] + map.rank - 1, 1, std::multiplies<int>());
  std::vector<ChunkCopy> chunks;
  chunks.reserve((end_byte - first_byte) / chunk_bytes * rows);
  // A row that is shorter than the swizzle still takes all of its width.
  const auto pitch = std::max<uint32_t>(end_byte - first_byte, map.swizzle_bytes);
  for (int number = 0; number < rows; ++number) {
    SharedAddress next = start + number * pitch;
    std::byte* const row = find_row(map, at, number);
    for (int64_t x = first_byte; x < end_byte; x += chunk_bytes, next += chunk_bytes) {
      ChunkCopy& chunk = chunks.emplace_back();
      chunk.shared = swizzled(next, map.swizzle_bytes);
      if (row == nullptr || x < 0 || x >= row_bytes) continue;
      chunk.bytes = static_cast<uint32_t>(std::min<int64_t>(row_bytes - x, chunk_bytes));
      chunk.global = row + x;
    }
  }
  return {std::move(chunks), map.swizzle_bytes, 0, origin_here(), map.is_tf32};
}

}  // namespace tegula::backends::emulator
