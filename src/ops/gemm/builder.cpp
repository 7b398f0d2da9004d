#include <tegula/builder.hpp>

#include "base/fail.hpp"

namespace tegula::detail {

void check_leading(const char* name, std::optional<int64_t> leading, int64_t least) {
  if (leading && *leading < least) {
    fail(ErrorCode::invalid_argument,
         "gemm: {} is {}; this layout needs at least {}.\n  Leave it out for a packed matrix.",
         name, *leading, least);
  }
}

}  // namespace tegula::detail
