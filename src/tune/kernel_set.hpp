// The distinct kernels of many products, compiled together.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <tegula/tune.hpp>

#include "plan/planner.hpp"
#include "runtime/backend.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::tuning {

// `folder`, or the cache folder if that is "". Throws if there is neither.
std::filesystem::path folder_or_default(const std::string& folder);

class KernelSet {
 public:
  struct Member {
    runtime::KernelSource source;
    std::string first_config;  // the first configuration that asked for it
    int64_t uses = 0;
  };

  void add(const plan::Problem& problem, const plan::Config& config);

  const std::vector<Member>& members() const { return members_; }

  // Brings the kernels into the caches, on all cores. One that does not compile is passed over, to
  // fail where it is used.
  void preload(runtime::Backend& backend, const Progress& progress = {}) const;

  // Returns how many the cache lacked. Throws at the first that cannot be compiled or stored.
  size_t compile_into(const runtime::DiskCache& cache, const runtime::Compiler& compiler,
                      const Progress& progress = {}) const;

 private:
  void for_each_source(const std::function<void(const runtime::KernelSource&)>& work,
                       const Progress& progress) const;

  std::vector<Member> members_;
  std::map<std::string, size_t> positions_;
};

}  // namespace tegula::tuning
