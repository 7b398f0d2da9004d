// The emulated twin of arch/tcgen05.hpp.
#pragma once

#include <tegula/device/arch/emulated/sm90.hpp>

namespace tegula::arch {

template <int Blocks>
void allocate_tensor_memory(SharedAddress result, int columns) {
  emulated::machine->allocate_tensor_memory(Blocks, result, columns);
}

template <int Blocks>
void finish_allocating() {
  emulated::machine->finish_allocating(Blocks);
}

template <int Blocks>
void free_tensor_memory(TensorAddress start, int columns) {
  emulated::machine->free_tensor_memory(Blocks, start.value, columns);
}

template <MmaKind Kind, int Blocks>
void tcgen05_mma(TensorAddress d, SharedDescriptor a, SharedDescriptor b,
                 InstructionDescriptor instruction, bool accumulate) {
  emulated::machine->tcgen05_mma(
      {Kind, Blocks, d.value, a.bits, b.bits, instruction.bits, accumulate});
}

template <int Blocks>
void tcgen05_commit(SharedAddress barrier) {
  emulated::machine->tcgen05_commit(Blocks, barrier);
}

inline void tcgen05_fence_before_sync() { emulated::machine->tcgen05_fence_before_sync(); }

inline void tcgen05_fence_after_sync() { emulated::machine->tcgen05_fence_after_sync(); }

inline TensorRow load_tensor_memory(TensorAddress first) {
  TensorRow x;
  emulated::machine->load_tensor_memory(first.value, x.values, tensor_load_columns);
  return x;
}

inline void tma_load(SharedAddress destination, const EncodedTensorMap& map, Origin<3> at,
                     ClusterAddress barrier, CachePolicy /*policy*/) {
  emulated::machine->tma_load_in_pair(destination, map, at, barrier);
}

}  // namespace tegula::arch
