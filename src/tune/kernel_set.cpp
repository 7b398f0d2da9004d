#include "tune/kernel_set.hpp"

#include <atomic>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "ops/gemm/prepared.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::tuning {

std::filesystem::path folder_or_default(const std::string& folder) {
  if (!folder.empty()) return folder;
  if (const auto usual = runtime::cache_folder()) return *usual;
  fail(ErrorCode::io, "there is no cache folder.\n  Set TEGULA_CACHE_DIR.");
}

void KernelSet::add(const plan::Problem& problem, const plan::Config& config) {
  for (runtime::KernelSource& source : ops::kernel_sources(problem, config)) {
    std::string key = source.entry + '\n' + source.text;
    for (const std::string& define : source.defines) key += '\n' + define;
    const auto [position, is_new] = positions_.try_emplace(std::move(key), members_.size());
    if (is_new) members_.push_back({std::move(source), to_string(config)});
    ++members_[position->second].uses;
  }
}

void KernelSet::for_each_source(const std::function<void(const runtime::KernelSource&)>& work,
                                const Progress& progress) const {
  parallel_for(
      std::ssize(members_), [&](int64_t index) { work(members_[index].source); }, progress);
}

void KernelSet::preload(runtime::Backend& backend, const Progress& progress) const {
  const auto load = [&](const runtime::KernelSource& source) {
    try {
      runtime::load_cached(backend, source);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::compile_failed) throw;
    }
  };
  for_each_source(load, progress);
}

size_t KernelSet::compile_into(const runtime::DiskCache& cache, const runtime::Compiler& compiler,
                               const Progress& progress) const {
  std::atomic<size_t> added = 0;
  const auto compile = [&](const runtime::KernelSource& source) {
    if (runtime::compile_into(cache, compiler, source)) ++added;
  };
  for_each_source(compile, progress);
  return added;
}

}  // namespace tegula::tuning
