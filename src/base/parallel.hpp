#pragma once

#include <cstdint>
#include <functional>

#include <tegula/tune.hpp>

namespace tegula {

// Calls `work` with each index below `count`, on `threads` threads, the caller's among them. An
// exception ends it and is rethrown.
void parallel_for(int64_t count, int64_t threads, const std::function<void(int64_t)>& work);

// The same on all cores.
void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const Progress& progress = {});

}  // namespace tegula
