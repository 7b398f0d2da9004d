#include "ops/gemm/plan_cache.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/fork.hpp"
#include "base/log.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::ops {
namespace {

struct Key {
  const runtime::Backend* backend;
  plan::Problem problem;

  bool operator==(const Key&) const = default;
};

struct HashOfSizes {
  size_t operator()(const Key& key) const {
    size_t hash = 0;
    for (const int size : {key.problem.batch, key.problem.m, key.problem.n, key.problem.k}) {
      hash = hash * 1000003 + size;
    }
    return hash;
  }
};

using Table = std::unordered_map<Key, std::shared_ptr<const PreparedGemm>, HashOfSizes>;

// Dropping a plan may unload its kernels and wait for the GPU, so that is done outside the lock.
struct Plans {
  Mutex mutex;
  Table by_problem;
};

Plans& plans() {
  // Never destroyed: the driver may be gone by then.
  static Plans& instance = *new Plans;
  return instance;
}

bool is_compiled(runtime::Backend& backend, const plan::Problem& problem,
                 const plan::Config& config) {
  return std::ranges::all_of(
      kernel_sources(problem, config),
      [&](const runtime::KernelSource& source) { return runtime::is_compiled(backend, source); });
}

}  // namespace

std::shared_ptr<const PreparedGemm> prepare(runtime::Backend& backend, const plan::Problem& problem,
                                            IfMissing if_missing) {
  auto& [mutex, by_problem] = plans();
  const Key key = {&backend, problem};
  {
    const std::lock_guard lock(mutex);
    if (const auto found = by_problem.find(key); found != by_problem.end()) return found->second;
  }
  // Outside the lock, so that one compile does not hold up other threads' products.
  const plan::Config config = choose_config(problem, backend.description());
  if (if_missing == IfMissing::give_up && !is_compiled(backend, problem, config)) return nullptr;
  log("{} on {}: {}", to_string(problem), backend.name(), to_string(config));
  std::shared_ptr<const PreparedGemm> prepared;
  try {
    prepared = std::make_shared<const PreparedGemm>(backend, problem, config);
  } catch (const runtime::Refusal& refusal) {
    prepared = prepare_instead(backend, problem, config, refusal);
  }

  Table dropped;
  const std::lock_guard lock(mutex);
  if (by_problem.size() >= max_plans) dropped.swap(by_problem);
  by_problem.emplace(key, prepared);
  return prepared;
}

std::shared_ptr<const PreparedGemm> prepare_instead(runtime::Backend& backend,
                                                    const plan::Problem& problem,
                                                    const plan::Config& refused,
                                                    const runtime::Refusal& refusal) {
  log("{}", refusal.what());
  const plan::Problem limited = without(refusal.of(), refused, problem);
  if (limited == problem) throw refusal;
  try {
    return prepare(backend, limited);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported || error.code() == ErrorCode::invalid_argument)
      throw refusal;
    throw;
  }
}

void forget_plans() {
  Table dropped;
  const std::lock_guard lock(plans().mutex);
  dropped.swap(plans().by_problem);
}

}  // namespace tegula::ops
