// A child of fork() has only the forking thread, so a lock that another one held stays locked for
// ever. That goes for the compilers' own locks too. So fork() waits until no thread holds any.
#pragma once

#include <mutex>

namespace tegula {

// Holds up fork() in other threads while it lives. They nest. Call no code of the user's under one:
// it may need a lock, such as Python's, that the forking thread holds.
class ForkDelay {
 public:
  ForkDelay() { begin(); }

  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;

  ~ForkDelay() { end(); }

  static bool is_held();

  // For a thread that works only while another, which holds one, waits for it.
  static void inherit();

 private:
  friend class Mutex;

  static void begin();
  static void end();
};

// A std::mutex that is never locked at a fork().
class Mutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }

 private:
  std::mutex mutex_;
};

}  // namespace tegula
