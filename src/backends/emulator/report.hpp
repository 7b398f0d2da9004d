// How the emulator tells of a broken rule: an Error with the kernel, block, thread and source line.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "backends/emulator/module.hpp"

namespace tegula::backends::emulator {

struct Cluster;
struct Thread;

// Who started a piece of asynchronous work, and where.
struct Origin {
  const Thread* thread;
  Trace trace;
};

Origin origin_here();

[[noreturn]] void report_from(const Origin& origin, std::string_view problem);

// Blames the running thread.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void report(fmt::format_string<Args...> problem,
                                                   Args&&... args) {
  report_from(origin_here(), fmt::format(problem, std::forward<Args>(args)...));
}

// Lists what each thread that has not exited waits for.
[[noreturn]] void report_deadlock(Cluster& cluster);

}  // namespace tegula::backends::emulator
