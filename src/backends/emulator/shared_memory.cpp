#include "backends/emulator/shared_memory.hpp"

#include <algorithm>
#include <new>

#include "backends/emulator/report.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr std::align_val_t alignment{1024};

const char* name_of(AsyncReader reader) {
  return std::array{"a wgmma", "a tcgen05.mma", "a TMA store"}[static_cast<int>(reader)];
}

const char* name_of(AsyncWriter writer) {
  return writer == AsyncWriter::copy_async ? "a cp.async" : "a TMA load";
}

uint16_t bits_in_chunk(SharedAddress address, uint32_t bytes) {
  return ((1U << bytes) - 1) << address % chunk_bytes;
}

}  // namespace

SharedMemory::SharedMemory(int rank, int bytes, int threads)
    : start_(at_rank(reserved_bytes, rank)),
      bytes_(bytes),
      data_(static_cast<std::byte*>(operator new(bytes, alignment))),
      chunks_(detail::ceil_div(bytes_, chunk_bytes)),
      last_fence_(threads) {
  std::fill_n(data(), bytes, poison);
}

void SharedMemory::Free::operator()(std::byte* data) const { operator delete(data, alignment); }

SharedMemory::Chunk& SharedMemory::readable(SharedAddress address, uint32_t bytes,
                                            const char* access) {
  const uint32_t offset = address - start_;
  if (offset >= bytes_ || bytes > bytes_ - offset) {
    report(
        "shared memory out of bounds: {} touches {} bytes at offset {}, but the block has {}.\n"
        "  Check the address and the launch's shared bytes.",
        access, bytes, offset_of(address), bytes_);
  }
  if ((offset & (bytes - 1)) != 0) {
    report("misaligned access: {} touches {} bytes at offset {} of shared memory.", access, bytes,
           offset);
  }
  Chunk& chunk = chunks_[offset / chunk_bytes];
  if ((chunk.in_flight & bits_in_chunk(address, bytes)) != 0) {
    report(
        "missing wait: {} touches offset {} of shared memory while {} is still writing it.\n"
        "  Wait for that copy first; if this thread does, check the phase and the byte count.",
        access, offset, name_of(chunk.writer));
  }
  return chunk;
}

SharedMemory::Chunk& SharedMemory::writable(SharedAddress address, uint32_t bytes,
                                            const char* access) {
  Chunk& chunk = readable(address, bytes, access);
  for (const AsyncReader reader :
       {AsyncReader::wgmma, AsyncReader::tcgen05_mma, AsyncReader::tma_store}) {
    if (chunk.readers[static_cast<int>(reader)] == 0) continue;
    report(
        "overwritten while being read: {0} writes offset {1} of shared memory, which {2} is still "
        "reading.\n"
        "  Memory is free only after the wait that finishes the read, and must be full before it.",
        access, offset_of(address), name_of(reader));
  }
  return chunk;
}

const std::byte* SharedMemory::read(SharedAddress address, uint32_t bytes) {
  readable(address, bytes, "a load");
  return data() + offset_of(address);
}

std::byte* SharedMemory::write(SharedAddress address, uint32_t bytes, int thread) {
  Chunk& chunk = writable(address, bytes, "a store");
  chunk.written_by = static_cast<int16_t>(thread);
  chunk.fences_before_write = fences_;
  chunk.swizzle_bytes = unswizzled;
  return data() + offset_of(address);
}

const std::byte* SharedMemory::begin_read(SharedAddress address, AsyncReader reader, int thread) {
  Chunk& chunk = readable(address, chunk_bytes, name_of(reader));
  if (chunk.written_by != no_thread &&
      std::max(last_fence_[chunk.written_by], last_fence_[thread]) <= chunk.fences_before_write) {
    report(
        "missing fence: {} reads offset {} of shared memory, which thread {} wrote without a "
        "fence.\n"
        "  Each writer calls fence_async_proxy(), then passes a barrier.",
        name_of(reader), offset_of(address), chunk.written_by);
  }
  ++chunk.readers[static_cast<int>(reader)];
  return data() + offset_of(address);
}

const std::byte* SharedMemory::end_read(SharedAddress address, AsyncReader reader) {
  --chunks_[offset_of(address) / chunk_bytes].readers[static_cast<int>(reader)];
  return data() + offset_of(address);
}

void SharedMemory::begin_write(SharedAddress address, AsyncWriter writer, uint32_t bytes) {
  Chunk& chunk = writable(address, bytes, name_of(writer));
  chunk.writer = writer;
  chunk.in_flight |= bits_in_chunk(address, bytes);
}

std::byte* SharedMemory::end_write(SharedAddress address, uint32_t swizzle_bytes, uint32_t bytes) {
  Chunk& chunk = chunks_[offset_of(address) / chunk_bytes];
  chunk.in_flight &= ~bits_in_chunk(address, bytes);
  chunk.written_by = no_thread;
  chunk.swizzle_bytes = static_cast<uint8_t>(swizzle_bytes);
  return data() + offset_of(address);
}

void SharedMemory::check_swizzle(SharedAddress address, uint32_t swizzle_bytes) const {
  const uint32_t written = chunks_[offset_of(address) / chunk_bytes].swizzle_bytes;
  // Data that TMA did not swizzle may have been swizzled by other means.
  if (written == unswizzled || written == swizzle_bytes) return;
  report(
      "wrong swizzle: TMA wrote offset {} of shared memory with the {}-byte swizzle, but the "
      "descriptor has {}.",
      offset_of(address), written,
      swizzle_bytes == unswizzled ? "none" : fmt::format("the {}-byte one", swizzle_bytes));
}

}  // namespace tegula::backends::emulator
