#pragma once

#include <stdexcept>
#include <string>

namespace tegula {

enum class ErrorCode {
  invalid_argument,  // the call is wrong; nothing was written
  unsupported,       // the call is well formed, but this build or device cannot do it
  unavailable,       // a driver, compiler or device is missing
  compile_failed,    // the message holds the compiler's log
  out_of_memory,
  device_fault,  // a kernel failed, perhaps an earlier one; the emulator's reports are these too
  io,            // a file could not be read or written
};

// The only exception that the library throws of its own. Its message names the cause and the fix.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tegula
