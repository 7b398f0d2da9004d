#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace tegula {

void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const Progress& progress) {
  std::mutex reporting;
  size_t done = 0;
  std::atomic<int64_t> next = 0;
  const auto drain = [&] {
    try {
      for (int64_t index = next++; index < count; index = next++) {
        work(index);
        const std::lock_guard lock(reporting);
        if (progress) progress(++done, count);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  const int64_t cores = std::max(1U, std::thread::hardware_concurrency());
  std::vector<std::future<void>> workers(std::min(count, cores));
  for (auto& worker : workers) worker = std::async(std::launch::async, drain);
  for (auto& worker : workers) worker.get();
}

}  // namespace tegula
