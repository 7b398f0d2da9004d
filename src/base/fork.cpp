#include "base/fork.hpp"

#include <pthread.h>

namespace tegula {
namespace {

// It prefers the writer, or compiles on several threads could hold up a fork for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

pthread_rwlock_t gate = open_gate;
thread_local int depth = 0;

// A fork under a delay of the same thread is a driver's or a compiler's, on its way to exec().
[[maybe_unused]] const int registered = pthread_atfork(
    [] {
      if (depth == 0) pthread_rwlock_wrlock(&gate);
    },
    [] {
      if (depth == 0) pthread_rwlock_unlock(&gate);
    },
    [] { gate = open_gate; });

}  // namespace

bool ForkDelay::is_held() { return depth > 0; }

void ForkDelay::inherit() { ++depth; }

void ForkDelay::begin() {
  if (depth++ == 0) pthread_rwlock_rdlock(&gate);
}

void ForkDelay::end() {
  if (--depth == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace tegula
