#include "plan/device_description.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace tegula::plan {
namespace {

struct KnownCard {
  std::string_view name;
  std::string_view arch;
  std::string_view model;
  int sm_count;
  int shared_kib_per_sm;
  int l2_mib;
  double gigabytes_per_second;
  double megahertz;
  int multiply_adds_per_sm_cycle;
};

// The first card of an architecture stands for it.
constexpr std::array known_cards = {
    KnownCard{"a100", "sm_80", "NVIDIA A100", 108, 164, 40, 2039, 1410, 1024},
    KnownCard{"a40", "sm_86", "NVIDIA A40", 84, 100, 6, 696, 1740, 512},
    KnownCard{"l40s", "sm_89", "NVIDIA L40S", 142, 100, 96, 864, 2520, 512},
    KnownCard{"h100", "sm_90a", "NVIDIA H100 80GB HBM3", 132, 228, 50, 3352.32, 1980, 2048},
    KnownCard{"h200", "sm_90a", "NVIDIA H200", 132, 228, 60, 4814.304, 1980, 2048},
    KnownCard{"b200", "sm_100", "NVIDIA B200", 148, 228, 126, 7700, 1965, 4096},
    KnownCard{"rtx5090", "sm_120", "NVIDIA GeForce RTX 5090", 170, 100, 96, 1792, 2407, 256},
    KnownCard{"mi210", "gfx90a", "AMD Instinct MI210", 104, 64, 8, 1638, 1700, 512},
    KnownCard{"mi300x", "gfx942", "AMD Instinct MI300X", 304, 64, 32, 5300, 2100, 1024},
    KnownCard{"mi355x", "gfx950", "AMD Instinct MI355X", 256, 160, 32, 8000, 2400, 2048},
    // On RDNA, an SM is a pair of compute units.
    KnownCard{"rx7900xtx", "gfx1100", "AMD Radeon RX 7900 XTX", 48, 64, 6, 960, 2500, 512},
    KnownCard{"rx7800xt", "gfx1101", "AMD Radeon RX 7800 XT", 30, 64, 4, 624, 2430, 512},
    KnownCard{"rx7600", "gfx1102", "AMD Radeon RX 7600", 16, 64, 2, 288, 2655, 512},
    KnownCard{"rx9060xt", "gfx1200", "AMD Radeon RX 9060 XT", 16, 64, 4, 320, 3130, 1024},
    KnownCard{"rx9070xt", "gfx1201", "AMD Radeon RX 9070 XT", 32, 64, 8, 640, 2970, 1024},
};

constexpr int kib = 1024;
// NVIDIA's driver keeps this much of each block's shared memory.
constexpr int reserved_shared_bytes = kib;
// Datasheets state Hopper's rate at 1830 MHz, and not at the highest clock.
constexpr double hopper_datasheet_clock = 1830e6;

}  // namespace

DeviceDescription describe_architecture(std::string_view name) {
  if (name == "sm_90") name = "sm_90a";
  // Features, as in "gfx942:sramecc+:xnack-", change no plan.
  if (name.starts_with("gfx")) name = name.substr(0, name.find(':'));
  std::string names;
  for (const KnownCard& card : known_cards) {
    if (card.name == name || card.arch == name) {
      const int reserved = card.arch.starts_with("gfx") ? 0 : reserved_shared_bytes;
      return {.model = std::string(card.model),
              .arch = std::string(card.arch),
              .sm_count = card.sm_count,
              .warp_size = card.arch.starts_with("gfx9") ? 64 : 32,
              .shared_bytes_per_block = card.shared_kib_per_sm * kib - reserved,
              .shared_bytes_per_sm = card.shared_kib_per_sm * kib,
              .l2_bytes = int64_t{card.l2_mib} * kib * kib,
              .memory_bandwidth = card.gigabytes_per_second * 1e9,
              .clock_rate = card.megahertz * 1e6};
    }
    names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", card.name, card.arch);
  }
  fail(ErrorCode::invalid_argument, "architecture: \"{}\" is unknown.\n  Use one of {}.", name,
       names);
}

int resident_clusters(const DeviceDescription& device, int size, int blocks_per_sm) {
  if (size <= 2) return device.sm_count * blocks_per_sm / size;
  // A cluster lies within one GPC, and 8 of an H100's or H200's SMs are in none. These sizes give
  // the driver's own counts. One cluster too many would wait for a second wave.
  constexpr std::array gpc_sizes = {18, 18, 16, 16, 16, 16, 16, 8};
  constexpr int sms_of_whole_card = 132;
  int clusters = 0;
  for (const int sms : gpc_sizes) clusters += sms * blocks_per_sm / size;
  return clusters * device.sm_count / sms_of_whole_card;
}

double multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input) {
  const auto* card = std::ranges::find(known_cards, device.arch, &KnownCard::arch);
  const int on_16_bits =
      (card != known_cards.end() ? *card : known_cards[0]).multiply_adds_per_sm_cycle;
  return 2.0 * on_16_bits / size_of(input);
}

double peak_multiply_adds(const DeviceDescription& device) {
  const double clock =
      device.has_wgmma() ? std::min(device.clock_rate, hopper_datasheet_clock) : device.clock_rate;
  return clock * multiply_adds_per_sm_cycle(device, DataType::bf16) * device.sm_count;
}

}  // namespace tegula::plan
