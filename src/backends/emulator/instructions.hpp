// What the files that model instructions offer to kernels, to the scheduler and to each other.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>

#include "backends/emulator/async_work.hpp"

namespace tegula::backends::emulator {

using arch::emulated::Machine;

struct Block;

const Machine& machine();

// warp.cpp
void add_warp_instructions(Machine& machine);

// barriers.cpp
void add_barrier_instructions(Machine& machine);
void leave_barriers(Thread& thread);

// memory.cpp
void add_memory_instructions(Machine& machine);
void check_global_access(const void* address, size_t alignment);
// Returns where the chunk now lies.
std::byte* finish_load(SharedMemory& shared, const ChunkCopy& copy, uint32_t swizzle_bytes);
void finish_copies_at_exit(Thread& thread);

// mbarrier.cpp
void add_mbarrier_instructions(Machine& machine);
void check_mbarrier(Block& block, SharedAddress address);
void deliver_bytes(Block& block, SharedAddress address, int bytes);
void deliver_arrival(Block& block, SharedAddress address);

// tma.cpp
void add_tma_instructions(Machine& machine);
// Finishes one load whose barrier a thread waits on. Returns false if there is none.
bool finish_awaited_tma_load(Block& block);
void check_tma_at_exit(const Block& block);

// matrix.cpp
void add_matrix_instructions(Machine& machine);
void decode_elements(DataType type, const void* elements, int count, float* values);

// mma_sync.cpp
void mma_sync(const arch::emulated::MmaSync& own);

// tcgen05.cpp
void add_tcgen05_instructions(Machine& machine);
// Finishes one commit whose barrier a thread of the block waits on. Returns false if there is none.
bool finish_awaited_commit(Block& block);
void check_tcgen05_at_exit(const Block& block);

// tensor_memory.cpp
void add_tensor_memory_instructions(Machine& machine);
void check_tensor_memory_at_exit(const Block& block);

// wave_mma.cpp
void wave_mma(const arch::emulated::WaveMma& own);

// wgmma.cpp
void add_wgmma_instructions(Machine& machine);
void check_wgmmas_at_exit(const Thread& thread);

}  // namespace tegula::backends::emulator
