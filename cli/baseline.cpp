#include "baseline.hpp"

#include "base/fail.hpp"
#include "output.hpp"

namespace tegula::cli {

std::unique_ptr<Baseline> find_baseline(Device device) {
  std::string reason = device.name() + " is not a GPU";
  if (!device.backend().uses_host_memory()) {
#ifdef TEGULA_HAS_CUBLASLT
    try {
      return load_cublaslt(device);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
      reason = error.what();
    }
#else
    reason = "this build did not find cublasLt.h";
#endif
  }
  note("Timing Tegula alone, without cuBLASLt: " + reason);
  return nullptr;
}

}  // namespace tegula::cli
