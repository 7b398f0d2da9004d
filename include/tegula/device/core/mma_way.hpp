// How one mma of a tile kernel runs, as the compiler tells the host.
#pragma once

namespace tegula::tile::detail {

struct MmaWay {
  enum Instruction { multiply_adds, mma_sync, wgmma };

  enum Feed { scratch, copies, ring };

  // Where an operand comes from.
  enum Origin { computed, other_load, parameter };

  Instruction instruction = multiply_adds;
  Feed feed = scratch;
  bool takes_registers = false;  // for an A that is in them
  // Whether the operand must be transposed on its way.
  bool turns_a = false;
  bool turns_b = false;
};

// The host finds these bytes in a binary that must be compiled again: see tile/hope.hpp.
// As a variable it would be in every binary.
enum : unsigned { lost_hope_mark = 0x5e61c0de };

// A binary has one of these for each size of step that goes through a feed. The host finds them by
// the tag.
struct FeedNeed {
  char tag[24] = "tegula tile feed need 1";
  int shared_bytes = 0;
};

}  // namespace tegula::tile::detail
