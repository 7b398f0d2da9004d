#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tegula/device/core/data_type.hpp>

namespace tegula::plan {

// All that the planner knows of a device.
struct DeviceDescription {
  std::string model;  // "NVIDIA H100 80GB HBM3"
  std::string arch;   // the compile target: "sm_80", "sm_90a", ..., or "cpu"
  int sm_count = 0;
  int warp_size = 32;
  int shared_bytes_per_block = 0;  // the most that one block may ask for
  int shared_bytes_per_sm = 0;
  int64_t l2_bytes = 0;
  double memory_bandwidth = 0;  // bytes a second, by the datasheet
  double clock_rate = 0;        // hertz, at most
  // `tegula verify` has passed on this model of card, or it is emulated. See untried.hpp.
  bool allows_untried_code = false;

  // And with it clusters and mbarriers that count bytes.
  bool has_tma() const { return arch.starts_with("sm_") && !arch.starts_with("sm_8"); }

  bool has_wgmma() const { return arch == "sm_90a"; }

  bool has_tcgen05() const { return arch == "sm_100a" || arch == "sm_103a"; }

  bool has_tcgen05_for_int8() const { return arch == "sm_100a"; }

  bool has_block_scaled_mma_sync() const { return arch == "sm_120a" || arch == "sm_121a"; }

  bool is_amd() const { return arch.starts_with("gfx"); }
};

// "nvidia-h200" for "NVIDIA H200".
std::string as_file_name(std::string_view model);

// What to compile for on an NVIDIA card, such as "sm_90a" for 90. It has the suffix where kernels
// use instructions that later cards may lack.
std::string nvidia_target(int sm);

// The description of a card that is not here. `name` is a model ("h100", "h200", "a100") or an
// architecture, which stands for its best-known model. Throws an Error that lists the known names.
DeviceDescription describe_architecture(std::string_view name);

// How many clusters of `size` blocks run at once. Above two blocks it is an estimate.
int resident_clusters(const DeviceDescription& device, int size, int blocks_per_sm);

// On the tensor cores, where f32 stands for tf32.
double multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input);

// For whole f32 or f64, by the fastest instructions.
double wide_multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input);

// Without matrix instructions. Narrow types are summed as f32 is.
double plain_multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input);

// Dense multiply-adds a second on 16-bit inputs, by the datasheet.
double peak_multiply_adds(const DeviceDescription& device);

}  // namespace tegula::plan
