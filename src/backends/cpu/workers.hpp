// Threads for the CPU's products. Starting a thread takes as long as a million multiply-adds, so
// they are kept.
#pragma once

#include <cstdint>
#include <functional>

namespace tegula::backends::cpu {

// Calls `work` with each index below `count`, on up to `threads` threads, the caller's among them.
// While the workers serve another caller, this one does it all. An exception is rethrown.
void share_out(int64_t count, int64_t threads, const std::function<void(int64_t)>& work);

}  // namespace tegula::backends::cpu
