#include "backends/cpu/workers.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace tegula::backends::cpu {
namespace {

// Linux may wake a thread on its waker's core, and leave it there for seconds while others idle.
void leave_core(int core) {
  cpu_set_t allowed;
  if (sched_getcpu() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

class Workers {
 public:
  // The threads do not survive a fork, so a child makes its own.
  static Workers& of_this_process() {
    static std::atomic<Workers*> shared = nullptr;
    Workers* known = shared;
    if (known != nullptr && known->process_ == getpid()) return *known;
    auto fresh = std::make_unique<Workers>();
    return shared.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  // Calls `job`, as do up to `helpers` workers that are ready before it returns. It must not throw.
  void run(int64_t helpers, const std::function<void()>& job) {
    if (is_taken_.exchange(true)) return job();
    hire(helpers);
    job_ = &job;
    callers_core_ = sched_getcpu();
    std::fegetenv(&rounding_);
    set_vacancies(helpers);
    for (int64_t i = 0; i < helpers; ++i) wanted_.notify_one();
    job();
    set_vacancies(0);
    while (busy_ > 0) std::this_thread::yield();
    is_taken_ = false;
  }

 private:
  void hire(int64_t count) try {
    for (; hired_ < count; ++hired_) std::thread(&Workers::serve, this).detach();

  } catch (const std::exception&) {
    // A process that may start no more threads works with those that it has.
  }

  void set_vacancies(int64_t count) {
    const std::lock_guard lock(mutex_);
    vacancies_ = count;
  }

  [[noreturn]] void serve() {
    using Clock = std::chrono::steady_clock;
    while (true) {
      // Products often come in a row, and waking up takes as long as a small one.
      const auto bedtime = Clock::now() + std::chrono::microseconds(200);
      while (vacancies_ == 0 && Clock::now() < bedtime) std::this_thread::yield();
      std::unique_lock lock(mutex_);
      wanted_.wait(lock, [&] { return vacancies_ > 0; });
      --vacancies_;
      ++busy_;
      lock.unlock();
      leave_core(callers_core_);
      std::fesetenv(&rounding_);
      (*job_)();
      --busy_;
    }
  }

  const pid_t process_ = getpid();
  std::atomic<bool> is_taken_ = false;
  // These four are the caller's who has taken the workers.
  int64_t hired_ = 0;
  const std::function<void()>* job_ = nullptr;
  int callers_core_ = 0;
  std::fenv_t rounding_ = {};

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::atomic<int64_t> vacancies_ = 0;
  std::atomic<int64_t> busy_ = 0;
};

}  // namespace

void share_out(int64_t count, int64_t threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto drain = [&] {
    try {
      for (int64_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  const int64_t helpers = std::min(count, threads) - 1;
  helpers > 0 ? Workers::of_this_process().run(helpers, drain) : drain();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tegula::backends::cpu
