#include "base/thread_stack.hpp"

#include <pthread.h>

#include <exception>

#include "base/fork.hpp"

namespace tegula {
namespace {

struct Task {
  const std::function<void()>& work;
  bool delays_fork = ForkDelay::is_held();
  std::exception_ptr thrown = nullptr;
};

void* run(void* argument) {
  Task& task = *static_cast<Task*>(argument);
  if (task.delays_fork) ForkDelay::inherit();
  try {
    task.work();
  } catch (...) {
    task.thrown = std::current_exception();
  }
  return nullptr;
}

}  // namespace

void run_with_stack(size_t bytes, const std::function<void()>& work) {
  Task task = {work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread = {};
  const bool has_started = pthread_create(&thread, &attributes, run, &task) == 0;
  pthread_attr_destroy(&attributes);
  if (!has_started) return work();
  pthread_join(thread, nullptr);
  if (task.thrown) std::rethrow_exception(task.thrown);
}

}  // namespace tegula
