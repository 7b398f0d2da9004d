// What the PTX of a tile kernel says about its mmas. The notes join the compiler's log, and so are
// cached with the binary.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tegula::runtime {

// The lines to add to the log.
std::string mma_notes(std::string_view ptx, std::string_view symbol);

// The line to add for a kernel that has no feed because a function was not inlined.
std::string not_inlined_note();

// How each mma runs, for people.
std::vector<std::string> mma_descriptions(std::string_view log);

// Whether its mmas are too few and too small to gain from a feed.
bool says_feed_is_idle(std::string_view log);

// Whether the library makes all of the kernel's reads of global memory.
bool says_all_reads_are_seen(std::string_view log);

}  // namespace tegula::runtime
