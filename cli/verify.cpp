#include <algorithm>

#include <nlohmann/json.hpp>

#include "backends/cuda/cuda.hpp"
#include "backends/hip/hip.hpp"
#include "base/fail.hpp"
#include "base/files.hpp"
#include "inputs.hpp"
#include "ops/gemm/cpu.hpp"
#include "output.hpp"
#include "plan/family.hpp"
#include "runtime/verification.hpp"
#include "tools/verify/instructions.hpp"
#include "tools/verify/isolation.hpp"
#include "tools/verify/products.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::cli {
namespace {

namespace fs = std::filesystem;

using tools::CheckResult;
using tools::Findings;

void check_flags(const VerifyFlags& flags) {
  std::string names;
  runtime::FamilyNames unknown(flags.families.begin(), flags.families.end());
  for (const plan::Config& blank : plan::blank_configs()) {
    unknown.erase(std::string(blank.family().name()));
    names += fmt::format("{}{}", names.empty() ? "" : ", ", blank.family().name());
  }
  if (!unknown.empty()) {
    fail(ErrorCode::invalid_argument, "--family: \"{}\" is not a kernel family.\n  Use {}.",
         *unknown.begin(), names);
  }
  std::error_code ignored;
  const fs::path report = fs::absolute(flags.report, ignored);
  const bool is_replaceable = !fs::exists(report, ignored) || fs::is_regular_file(report, ignored);
  if (!fs::is_directory(report.parent_path(), ignored) || !is_replaceable) {
    fail(ErrorCode::invalid_argument,
         "--report: \"{}\" cannot be written.\n  Name a plain file in a folder that exists.",
         flags.report);
  }
}

std::map<std::string, std::string> facts_of(Device device) {
  runtime::Backend& backend = device.backend();
  const plan::DeviceDescription& description = backend.description();
  return {{"tegula", TEGULA_VERSION},
          {"kernels", runtime::hash_of_headers(runtime::embedded_headers())},
          {"device", device.name()},
          {"model", description.model},
          {"arch", description.arch},
          {"sms", std::to_string(description.sm_count)},
          {"compiler", backend.compiler().version()},
          {"driver", backend.uses_host_memory() ? "none"
                     : description.is_amd()     ? backends::hip::status()
                                                : backends::cuda::status()}};
}

// This runs in a child. The parent never opens the device.
tools::Checklist checklist_of(const VerifyFlags& flags, const Progress& progress) {
  const Device device = device_named(flags.device);
  runtime::Backend& backend = device.backend();
  if (!ops::runs_kernels(backend.description())) {
    fail(ErrorCode::unsupported,
         "verify: {} runs no kernels.\n  Use a GPU, or an emulated one; see `tegula info`.",
         device.name());
  }
  const auto is_wanted = [&](std::string_view family) {
    return flags.families.empty() || std::ranges::count(flags.families, family) > 0;
  };
  tools::Checklist list = {facts_of(device), {}};
  for (const tools::Probe& probe : tools::probes_for(backend.description())) {
    if (is_wanted(probe.family)) list.checks.push_back(check_of(device, probe));
  }

  const bool is_gpu = !backend.uses_host_memory();
  const auto workbench = std::make_shared<tuning::Workbench>(device);
  const std::shared_ptr<tools::Baseline> baseline = is_gpu ? tools::find_baseline(device) : nullptr;
  tuning::KernelSet kernels;
  for (const tools::ProductTrial& trial : tools::product_trials(backend.description(), is_gpu)) {
    if (!is_wanted(trial.config.family().name())) continue;
    list.checks.push_back(check_of(trial, workbench, baseline));
    kernels.add(problem_of(trial.shape), trial.config);
  }
  if (list.checks.empty()) {
    fail(ErrorCode::invalid_argument, "--family: {} has no kernels of \"{}\".", device.name(),
         flags.families.at(0));
  }
  kernels.preload(backend, [&](size_t done, size_t total) {
    show_compile_progress(done, total);
    progress(done, total);
  });
  return list;
}

void print(const CheckResult& result) {
  say(fmt::format("{}  {}{}{}", result.passed ? "passed" : "FAILED", result.name,
                  result.remark.empty() ? "" : "\n        ", result.remark));
}

// Whether all checks of each family passed.
std::map<std::string, bool> verdicts_of(const Findings& findings) {
  std::map<std::string, bool> verdicts;
  for (const CheckResult& result : findings.results)
    verdicts.try_emplace(result.family, true).first->second &= result.passed;
  return verdicts;
}

void write_report(const fs::path& path, const Findings& findings) {
  nlohmann::ordered_json report = findings.facts;
  report["families"] = verdicts_of(findings);
  for (const auto& [family, name, passed, remark] : findings.results) {
    report["checks"].push_back(
        {{"family", family}, {"name", name}, {"passed", passed}, {"remark", remark}});
  }
  write_file_atomically(fs::weakly_canonical(path), report.dump(2) + "\n");
  say(fmt::format("The report is in {}.", path.string()));
}

// Families that were not checked keep their standing.
void record(const Findings& findings) {
  // An emulator has the model's name too, but says nothing of the card.
  if (findings.facts.at("device").starts_with("emulated:")) return;
  const fs::path folder = tuning::folder_or_default("");
  const std::string& model = findings.facts.at("model");
  runtime::FamilyNames families = runtime::verified_families(folder, model);
  for (const auto& [family, passed] : verdicts_of(findings)) {
    families.erase(family);
    if (passed) families.insert(family);
  }
  runtime::store_verified_families(folder, model, families);
  say(fmt::format("What passed is recorded in {}.",
                  runtime::verification_file(folder, model).string()));
}

}  // namespace

int run_verify(const VerifyFlags& flags) {
  check_flags(flags);
  const Findings findings =
      tools::run_isolated([&](const Progress& progress) { return checklist_of(flags, progress); },
                          flags.time_limit, print);
  const auto failures = std::ranges::count(findings.results, false, &CheckResult::passed);
  say(fmt::format("{} of {} on {} ({}).",
                  failures > 0 ? fmt::format("FAILED: {}", failures) : "Passed all",
                  counted(findings.results.size(), "check"), findings.facts.at("device"),
                  findings.facts.at("model")));
  // A failure must be recorded even if the report cannot be written, and the other way round.
  try {
    record(findings);
  } catch (const Error&) {
    write_report(flags.report, findings);
    throw;
  }
  write_report(flags.report, findings);
  return failures > 0 ? exit_failed : exit_fine;
}

}  // namespace tegula::cli
