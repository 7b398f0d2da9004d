#include "backends/emulator/tensor_map.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/tensor_map_rules.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr int modelled_rank = 3;
constexpr uint32_t box_alignment = 128;

struct TensorMap {
  static constexpr uint64_t valid = 0x7061'6d72'6f73'6e74;

  uint64_t mark;
  const char* unmodelled;  // the feature that keeps a kernel from using it, or null
  std::byte* address;
  std::array<int64_t, modelled_rank> dims;
  std::array<int64_t, modelled_rank> strides;  // in bytes; the first is an element's size
  std::array<uint32_t, modelled_rank> box;
  uint32_t swizzle_bytes;
};

static_assert(sizeof(TensorMap) <= sizeof(EncodedTensorMap));

const char* unmodelled_feature(const TensorMapArgs& args) {
  using enum TensorMapArgs::Type;
  if (args.rank != modelled_rank) return "a rank other than the instruction's 3";
  if (args.interleave != TensorMapArgs::Interleave::none) return "an interleaved layout";
  if (args.oob_fill != TensorMapArgs::OobFill::zero) return "NaN fill";
  if (args.type == f32_ftz || args.type == tf32 || args.type == tf32_ftz) {
    return "a type that rounds or flushes";
  }
  if (args.element_strides[1] != 1 || args.element_strides[2] != 1 ||
      args.element_strides[0] != 1) {
    return "element strides";
  }
  if (args.swizzle != TensorMapArgs::Swizzle::none &&
      args.box[0] * runtime::type_of(args).bytes != runtime::swizzle_bytes(args)) {
    return "box rows shorter than the swizzle";
  }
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

}  // namespace

EncodedTensorMap encode_tensor_map(const TensorMapArgs& args) {
  runtime::require_valid(args);
  TensorMap map = {.mark = TensorMap::valid,
                   .unmodelled = unmodelled_feature(args),
                   .address = static_cast<std::byte*>(const_cast<void*>(args.address)),
                   .dims = {},
                   .strides = {runtime::type_of(args).bytes},
                   .box = {},
                   .swizzle_bytes = std::max(runtime::swizzle_bytes(args), unswizzled)};
  std::copy_n(args.dims.begin(), modelled_rank, map.dims.begin());
  std::copy_n(args.strides.begin(), modelled_rank - 1, map.strides.begin() + 1);
  std::copy_n(args.box.begin(), modelled_rank, map.box.begin());
  EncodedTensorMap encoded = {};
  std::memcpy(&encoded, &map, sizeof(map));
  return encoded;
}

void check_tensor_map(const EncodedTensorMap& encoded) { decode(encoded); }

const void* tensor_address(const EncodedTensorMap& encoded) { return decode(encoded).address; }

void check_box(const EncodedTensorMap& encoded, arch::BoxOrigin at) {
  const TensorMap map = decode(encoded);
  if (map.unmodelled != nullptr) {
    report("invalid tensor map: the emulator cannot copy with {}.", map.unmodelled);
  }
  if (at.x * map.strides[0] % chunk_bytes != 0) {
    report("misaligned access: a TMA box starts at x = {}, which is not a multiple of 16 bytes.",
           at.x);
  }
}

TmaCopy start_copy(const EncodedTensorMap& encoded, arch::BoxOrigin at, SharedAddress start) {
  check_box(encoded, at);
  if (start % box_alignment != 0) {
    report("misaligned access: a TMA box lies {} bytes past a multiple of {} in shared memory.",
           start % box_alignment, box_alignment);
  }
  const TensorMap map = decode(encoded);
  const int64_t row_bytes = map.dims[0] * map.strides[0];
  const int64_t first_byte = at.x * map.strides[0];
  const int64_t end_byte = first_byte + map.box[0] * map.strides[0];

  std::vector<ChunkCopy> chunks;
  chunks.reserve((end_byte - first_byte) / chunk_bytes * map.box[1] * map.box[2]);
  SharedAddress next = start;
  for (int64_t z = at.z; z < at.z + int64_t{map.box[2]}; ++z) {
    for (int64_t y = at.y; y < at.y + int64_t{map.box[1]}; ++y) {
      const bool row_exists = z >= 0 && z < map.dims[2] && y >= 0 && y < map.dims[1];
      for (int64_t x = first_byte; x < end_byte; x += chunk_bytes, next += chunk_bytes) {
        ChunkCopy& chunk = chunks.emplace_back();
        chunk.shared = swizzled(next, map.swizzle_bytes);
        if (!row_exists || x < 0 || x >= row_bytes) continue;
        chunk.bytes = static_cast<uint32_t>(std::min<int64_t>(row_bytes - x, chunk_bytes));
        chunk.global = map.address + z * map.strides[2] + y * map.strides[1] + x;
      }
    }
  }
  return {std::move(chunks), map.swizzle_bytes, 0, origin_here()};
}

}  // namespace tegula::backends::emulator
