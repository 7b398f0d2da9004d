#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace tegula::test {

// Calls work(0) to work(count - 1) on all cores. An exception fails the test.
template <class Work>
void in_parallel(size_t count, Work work) {
  ASSERT_GT(count, 0);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::thread::hardware_concurrency());
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (size_t i = next++; i < count; i = next++) EXPECT_NO_THROW(work(i));
    });
  }
}

}  // namespace tegula::test
