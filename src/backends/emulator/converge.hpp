// Instructions that the lanes of a warp execute together.
#pragma once

#include "backends/emulator/cluster.hpp"

namespace tegula::backends::emulator {

// Waits until the live ones among `lanes` have all reached the instruction. Returns true to the
// last of them, which then acts for all, with their operands, before any other runs again.
// `instruction` is compared by address.
bool converge(Thread& thread, const char* instruction, LaneMask lanes, const void* operands);

// The same for an instruction that needs every lane.
bool converge_whole_warp(Thread& thread, const char* instruction, const void* operands);

template <class Operands>
const Operands& operands_of(const Thread& thread) {
  return *static_cast<const Operands*>(thread.operands);
}

}  // namespace tegula::backends::emulator
