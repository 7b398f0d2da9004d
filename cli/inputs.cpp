#include "inputs.hpp"

#include <algorithm>
#include <cctype>

#include "base/fail.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/prepared.hpp"
#include "output.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/verification.hpp"
#include "tools/random_shapes.hpp"
#include "tools/shape_file.hpp"
#include "tune/tuner.hpp"

namespace tegula::cli {
namespace {

// Keeps the shapes that match any of the flag's values, if it has some.
template <class Matches>
void filter(std::vector<Shape>& shapes, std::string_view flag,
            const std::vector<std::string>& values, Matches matches) {
  if (values.empty()) return;
  for (const std::string& value : values) {
    if (std::ranges::none_of(shapes, [&](const Shape& shape) { return matches(shape, value); })) {
      note(fmt::format("no shape matches {} {}", flag, value));
    }
  }
  std::erase_if(shapes, [&](const Shape& shape) {
    return std::ranges::none_of(values, [&](const auto& value) { return matches(shape, value); });
  });
}

// The library's reason, or "" if it can run the shape.
std::string why_unsupported(const Shape& shape, Device device) {
  try {
    workspace_size(model_on(device, shape));
    return "";
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) return error.what();
    fail(error.code(), "{}: {}", shape.name, error.what());
  }
}

void require_configs(const plan::DeviceDescription& device) {
  if (ops::runs_kernels(device)) return;
  fail(ErrorCode::invalid_argument,
       "the CPU has no kernels or configurations.\n  Name a GPU or an emulated one with --device. "
       "explain and warm also take one that is not here, as in --arch h100.");
}

}  // namespace

Device device_named(const std::string& name) {
  return name.empty() ? Device::preferred() : Device(name);
}

plan::DeviceDescription description_of(const std::string& arch, const std::string& device) {
  if (!arch.empty()) {
    std::string lower = arch;
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return runtime::with_verification(plan::describe_architecture(lower), runtime::cache_folder());
  }
  const plan::DeviceDescription& description = device_named(device).backend().description();
  require_configs(description);
  return description;
}

std::string flag_of(const tools::Field& field) {
  std::string flag = std::string("--") + field.name;
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Shape shape_of(const ProductFlags& flags) {
  Shape shape = {
      .batch = flags.batch, .m = flags.m, .n = flags.n, .k = flags.k, .config = flags.config};
  for (const tools::Field& field : tools::shape_fields()) {
    field.read(shape, flag_of(field), flags.fields.at(field.name));
  }
  check_limits(shape);
  shape.name = to_string(shape);
  return shape;
}

std::vector<Shape> supported_shapes(const SuiteFlags& flags, Device device) {
  tools::ShapeFile file = flags.random > 0
                              ? tools::ShapeFile{tools::random_shapes(flags.random, flags.seed), {}}
                              : tools::read_shapes(flags.file);
  for (const std::string& warning : file.warnings) note(warning);
  filter(file.shapes, "--family", flags.families,
         [](const Shape& shape, const std::string& family) { return shape.family == family; });
  filter(file.shapes, "--name", flags.names, [](const Shape& shape, const std::string& part) {
    return shape.name.find(part) != std::string::npos;
  });
  if (file.shapes.empty()) {
    fail(ErrorCode::invalid_argument, "no shape of {} matches --family and --name.",
         flags.random > 0 ? "those drawn" : flags.file);
  }
  std::vector<Shape> supported;
  const Shape* asked = nullptr;
  std::string reason;
  for (const Shape& shape : file.shapes) {
    // Asking plans the product, and a file may list thousands of configurations of one.
    if (asked == nullptr || !is_same_product(*asked, shape)) {
      reason = why_unsupported(shape, device);
    }
    asked = &shape;
    if (reason.empty()) {
      supported.push_back(shape);
    } else {
      say(fmt::format("skipped {}: {}", shape.name, reason.substr(0, reason.find('\n'))));
    }
  }
  if (supported.empty()) fail(ErrorCode::unsupported, "every shape was skipped.");
  return supported;
}

GemmArgs model_on(Device device, const Shape& shape) {
  GemmArgs args = model_of(shape);
  args.options.device = device;
  return args;
}

plan::Problem problem_of(const Shape& shape) { return ops::problem_of(model_of(shape)); }

plan::Config config_of(const Shape& shape, const plan::DeviceDescription& device) {
  require_configs(device);
  if (is_empty(shape)) {
    fail(ErrorCode::invalid_argument, "{} is empty, and needs no kernel.", shape.name);
  }
  const plan::Problem problem = problem_of(shape);
  if (shape.config.empty()) return ops::choose_config(problem, device);
  const plan::Config config = tools::parse_config("--config", shape.config);
  if (const std::string rule = plan::why_not(config, problem, device); !rule.empty()) {
    fail(ErrorCode::invalid_argument, "\"{}\" cannot run {}: {}.", shape.config, shape.name, rule);
  }
  return config;
}

tuning::Contender tegula_for(const Shape& shape, Device device) {
  if (shape.config.empty()) return gemm;
  return tuning::contender_for(device, problem_of(shape),
                               config_of(shape, device.backend().description()));
}

}  // namespace tegula::cli
