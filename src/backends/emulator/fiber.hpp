#pragma once

#include <functional>

#include <boost/context/fiber.hpp>

namespace tegula::backends::emulator {

// A function with a stack of its own. Destroying it unwinds that stack.
class Fiber {
 public:
  // `body` must not throw, and first runs in resume().
  void start(std::function<void()> body);

  // From outside: runs the body until it suspends or ends.
  void resume() { inside_ = std::move(inside_).resume(); }

  // From inside.
  void suspend() { outside_ = std::move(outside_).resume(); }

 private:
  boost::context::fiber outside_;
  boost::context::fiber inside_;
};

}  // namespace tegula::backends::emulator
