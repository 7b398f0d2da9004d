#include "tools/verify/instructions.hpp"

#include <random>

#include <tegula/device/core/shared_layout.hpp>

#include "base/fail.hpp"
#include "ops/gemm/launches.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::tools {
namespace {

constexpr int block_lines = tensor_memory_lanes;
// Both operands, and room for a barrier and an address.
constexpr int shared_bytes = 2 * block_lines * swizzle_bytes + vector_bytes;

struct Instruction {
  const char* family;
  const char* name;
  const char* method;  // of InstructionProbe
  int blocks = 1;
  std::vector<std::string> defines = {};
};

Probe probe_of(const Instruction& instruction, DataType input, Major major) {
  const std::string type(to_string(input));
  const bool is_transposed = major == Major::mn;
  return {.family = instruction.family,
          .name = fmt::format("{}: {}{}", instruction.name, input == DataType::f32 ? "tf32" : type,
                              is_transposed ? ", transposed" : ""),
          .input = input,
          .blocks = instruction.blocks,
          .has_wide_sums = false,
          .source = {.text = fmt::format(
                         "#include <tegula/device/kernels/check/instructions.hpp>\n\n"
                         "using namespace tegula;\n"
                         "using Probe = kernels::InstructionProbe<DataType::{}, Major::{}>;\n\n"
                         "TEGULA_KERNEL(warpgroup_threads, 1)\n"
                         "probe(const Probe::Stored* a, const Probe::Stored* b, Probe::Sum* d) {{\n"
                         "  Probe(a, b).{}(d);\n}}\n",
                         type, is_transposed ? "mn" : "k", instruction.method),
                     .entry = "probe",
                     .defines = instruction.defines}};
}

// Small numbers that every type holds. For wide sums, they lie far below a large first term.
std::vector<double> random_lines(const Probe& probe, int depth, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<double> values(static_cast<size_t>(probe.blocks) * block_lines * depth);
  for (size_t i = 0; i < values.size(); ++i) {
    const double small = static_cast<double>(random() % 7) - 3;
    values[i] = !probe.has_wide_sums ? small : i % depth == 0 ? 256 : small / 4;
  }
  return values;
}

Buffer<std::byte> stored_as(DataType type, Device device, const std::vector<double>& values) {
  return detail::with_element(type, [&]<class T>(T) {
    std::vector<T> elements;
    elements.reserve(values.size());
    for (const double value : values) elements.push_back(static_cast<T>(value));
    return Buffer<std::byte>(device, std::as_bytes(std::span(elements)));
  });
}

void run(Device device, const Probe& probe) {
  const int lines = probe.blocks * block_lines;
  const int depth = swizzle_bytes / size_of(probe.input);
  const std::vector<double> a = random_lines(probe, depth, 1);
  const std::vector<double> b = random_lines(probe, depth, 2);
  const Buffer<std::byte> stored_a = stored_as(probe.input, device, a);
  const Buffer<std::byte> stored_b = stored_as(probe.input, device, b);
  // No sum has these bits, as a float or as an integer.
  const Buffer sums(device, std::vector<int32_t>(static_cast<size_t>(lines) * lines, INT32_MAX));
  ops::launch(*runtime::load_cached(device.backend(), probe.source),
              {.grid = {static_cast<uint32_t>(probe.blocks)},
               .block = {warpgroup_threads},
               .cluster = probe.blocks,
               .shared_bytes = shared_bytes},
              stored_a.data(), stored_b.data(), sums.data());
  device.synchronize();

  const std::vector<int32_t> words = sums.read();
  for (int row = 0; row < lines; ++row) {
    for (int column = 0; column < lines; ++column) {
      double wanted = 0;
      for (int k = 0; k < depth; ++k) wanted += a[row * depth + k] * b[column * depth + k];
      const int32_t word = words[row * lines + column];
      const double found = probe.input == DataType::i8 ? 1.0 * word : std::bit_cast<float>(word);
      if (found == wanted) continue;
      fail(ErrorCode::device_fault, "the sum in row {}, column {} is {}, not {}.", row, column,
           found, wanted);
    }
  }
}

}  // namespace

std::vector<Probe> probes_for(const plan::DeviceDescription& device) {
  using enum DataType;
  std::vector<Probe> probes;
  const auto add_common_forms = [&](const Instruction& instruction) {
    for (const DataType input : {f16, bf16, f32})
      probes.push_back(probe_of(instruction, input, Major::k));
    probes.push_back(probe_of(instruction, bf16, Major::mn));
  };
  const auto add_bytes = [&](const Instruction& instruction) {
    for (const DataType input : {e4m3, e5m2, i8})
      probes.push_back(probe_of(instruction, input, Major::k));
  };

  if (device.is_amd()) return probes;
  const Instruction mma_sync = {"portable", "mma.sync", "by_mma_sync"};
  add_common_forms(mma_sync);
  add_bytes(mma_sync);
  if (device.has_block_scaled_mma_sync()) {
    const Instruction scaled = {
        "portable", "block-scaled mma.sync", "by_mma_sync", 1, {"TEGULA_BLOCK_SCALED_FP8"}};
    for (const DataType input : {e4m3, e5m2})
      probes.emplace_back(probe_of(scaled, input, Major::k)).has_wide_sums = true;
  }
  if (device.has_wgmma()) {
    const Instruction wgmma = {"hopper", "wgmma", "by_wgmma"};
    add_common_forms(wgmma);
    add_bytes(wgmma);
  }
  if (!device.has_tcgen05()) return probes;
  for (const Instruction& tcgen05 :
       {Instruction{"blackwell", "tcgen05.mma", "by_tcgen05<1>", 1},
        Instruction{"blackwell", "tcgen05.mma on a pair", "by_tcgen05<2>", 2}}) {
    add_common_forms(tcgen05);
    for (const Major major : {Major::k, Major::mn}) {
      for (const DataType input : {e4m3, e5m2})
        probes.emplace_back(probe_of(tcgen05, input, major)).has_wide_sums = true;
      if (device.has_tcgen05_for_int8()) probes.push_back(probe_of(tcgen05, i8, major));
    }
  }
  return probes;
}

Check check_of(Device device, const Probe& probe) {
  return {probe.family, probe.name, [=] {
            run(device, probe);
            return "";
          }};
}

}  // namespace tegula::tools
