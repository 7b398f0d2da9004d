// What each family's Options refer to, so that a Config leads to its family's code.
#pragma once

namespace tegula::ops {
struct Launcher;
}

namespace tegula::plan {

class Family;

// How long L2 should keep an operand.
enum class Keep { normal, briefly, longest };

}  // namespace tegula::plan
