#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace tegula {

void parallel_for(int64_t count, int64_t threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  const auto drain = [&] {
    try {
      for (int64_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others(std::max<int64_t>(std::min(count, threads) - 1, 0));
  // With the default policy, a process that may start no more threads still gets the work done.
  for (auto& other : others) other = std::async(drain);
  drain();
  for (auto& other : others) other.get();
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const Progress& progress) {
  std::mutex reporting;
  size_t done = 0;
  parallel_for(count, std::thread::hardware_concurrency(), [&](int64_t index) {
    work(index);
    const std::lock_guard lock(reporting);
    if (progress) progress(++done, count);
  });
}

}  // namespace tegula
