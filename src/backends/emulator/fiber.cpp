#include "backends/emulator/fiber.hpp"

#include <sys/mman.h>

#include <vector>

#include "base/fail.hpp"
#include "base/fork.hpp"

// Null unless the process has AddressSanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, size_t);

namespace tegula::backends::emulator {
namespace {

using boost::context::stack_context;

// As much as a GPU thread may have. Only the pages that are touched cost memory.
constexpr size_t stack_bytes = size_t{512} * 1024;
constexpr size_t guard_bytes = size_t{64} * 1024;

// Keeps stacks for later launches, since mapping one costs more than running most threads.
class PooledStack {
 public:
  static stack_context allocate() {
    const std::scoped_lock lock(pool().mutex);
    if (pool().stacks.empty()) return map();
    const stack_context stack = pool().stacks.back();
    pool().stacks.pop_back();
    return stack;
  }

  static void deallocate(const stack_context& stack) {
    // A thread that was unwound leaves its frames' red zones behind.
    if (__asan_unpoison_memory_region != nullptr) {
      __asan_unpoison_memory_region(static_cast<char*>(stack.sp) - stack_bytes, stack_bytes);
    }
    const std::scoped_lock lock(pool().mutex);
    pool().stacks.push_back(stack);
  }

 private:
  struct Pool {
    Mutex mutex;
    std::vector<stack_context> stacks;
  };

  // Never destroyed, as a kernel may run in a static destructor.
  static Pool& pool() {
    static auto* const pool = new Pool;
    return *pool;
  }

  // Boost's protected_fixedsize_stack would do, but Debian's static build of it cannot go into a
  // shared library.
  static stack_context map() {
    constexpr size_t bytes = guard_bytes + stack_bytes;
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start, guard_bytes, PROT_NONE) != 0) {
      if (start != MAP_FAILED) munmap(start, bytes);
      fail(ErrorCode::out_of_memory,
           "emulator: there is no memory for another thread's stack.\n"
           "  Launch from fewer host threads at once.");
    }
    stack_context stack;
    stack.size = stack_bytes;
    stack.sp = static_cast<char*>(start) + bytes;
    return stack;
  }
};

}  // namespace

void Fiber::start(std::function<void()> body) {
  inside_ = {std::allocator_arg, PooledStack(),
             [this, body = std::move(body)](boost::context::fiber&& outside) {
               outside_ = std::move(outside);
               body();
               return std::move(outside_);
             }};
}

}  // namespace tegula::backends::emulator
