// A block's shared memory, which knows what asynchronous work is reading and writing it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <tegula/device/arch/types.hpp>

namespace tegula::backends::emulator {

using arch::SharedAddress;

// The unit of TMA's and wgmma's swizzles, and of the checks here.
inline constexpr uint32_t chunk_bytes = 16;

// A NaN in every floating-point type.
inline constexpr std::byte poison{0xff};

// A swizzle is named by the bytes in its rows: 32, 64, 128, or this.
inline constexpr uint32_t unswizzled = chunk_bytes;

// Where a byte lands under a swizzle.
constexpr SharedAddress swizzled(SharedAddress address, uint32_t row_bytes) {
  return address ^ ((address >> 3) & (row_bytes - chunk_bytes));
}

enum class AsyncReader : uint8_t { wgmma, tcgen05_mma, tma_store };
enum class AsyncWriter : uint8_t { none, copy_async, tma_load };

// Each member that takes an address reports an access that breaks a rule, as the running thread's.
class SharedMemory {
 public:
  // As on the card, an address holds the block's rank, and the first KiB belongs to the driver.
  static constexpr int rank_shift = 24;
  static constexpr uint32_t reserved_bytes = 1024;

  static constexpr int rank_of(uint32_t address) { return static_cast<int>(address >> rank_shift); }

  static constexpr SharedAddress at_rank(SharedAddress address, int rank) {
    return (address & ((1U << rank_shift) - 1)) | static_cast<uint32_t>(rank) << rank_shift;
  }

  SharedMemory(int rank, int bytes, int threads);

  SharedAddress start() const { return start_; }

  std::byte* data() { return data_.get(); }

  // From start(), as messages give it.
  int offset_of(SharedAddress address) const { return static_cast<int>(address - start_); }

  // Ordinary accesses of up to a chunk.
  const std::byte* read(SharedAddress address, uint32_t bytes);
  std::byte* write(SharedAddress address, uint32_t bytes, int thread);

  // Shows the thread's writes to TMA and wgmma, and everyone's to those that it issues itself.
  void fence(int thread) { last_fence_[thread] = ++fences_; }

  // Asynchronous accesses of one chunk, or of part of one.
  const std::byte* begin_read(SharedAddress address, AsyncReader reader, int thread);
  const std::byte* end_read(SharedAddress address, AsyncReader reader);
  void begin_write(SharedAddress address, AsyncWriter writer, uint32_t bytes = chunk_bytes);
  std::byte* end_write(SharedAddress address, uint32_t swizzle_bytes, uint32_t bytes);

  // Reports a read whose swizzle is not the one that a TMA load wrote the chunk with.
  void check_swizzle(SharedAddress address, uint32_t swizzle_bytes) const;

 private:
  static constexpr int16_t no_thread = -1;

  struct Chunk {
    std::array<uint32_t, 3> readers = {};  // by AsyncReader
    uint32_t fences_before_write = 0;
    int16_t written_by = no_thread;  // of the last ordinary write
    uint16_t in_flight = 0;          // a bit for each byte that `writer` has yet to write
    AsyncWriter writer = AsyncWriter::none;
    uint8_t swizzle_bytes = unswizzled;
  };

  struct Free {
    void operator()(std::byte* data) const;
  };

  Chunk& readable(SharedAddress address, uint32_t bytes, const char* access);
  Chunk& writable(SharedAddress address, uint32_t bytes, const char* access);

  SharedAddress start_;
  uint32_t bytes_;
  std::unique_ptr<std::byte, Free> data_;
  std::vector<Chunk> chunks_;
  uint32_t fences_ = 0;
  std::vector<uint32_t> last_fence_;  // by thread
};

}  // namespace tegula::backends::emulator
