#pragma once

#include <tegula/error.hpp>

namespace tegula::runtime {

// A device turned down one thing that a configuration needs, before any result was written. Another
// configuration may do without it.
class Refusal : public Error {
 public:
  enum class Of { workspace, cluster, tensor_map };

  Refusal(Of of, ErrorCode code, const std::string& message) : Error(code, message), of_(of) {}

  Of of() const { return of_; }

 private:
  Of of_;
};

}  // namespace tegula::runtime
