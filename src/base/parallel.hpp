#pragma once

#include <cstdint>
#include <functional>

#include <tegula/tune.hpp>

namespace tegula {

// Calls `work` with each index below `count`, on all cores. An exception ends it and is rethrown.
void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const Progress& progress = {});

}  // namespace tegula
