#include "plan/device_description.hpp"

#include <algorithm>
#include <array>
#include <locale>

#include "base/fail.hpp"

namespace tegula::plan {
namespace {

// Multiply-adds of one SM in a cycle.
struct Rates {
  int tensor_16_bit;
  int f32;
  int plain_f64;
  int best_f64;
};

struct KnownCard {
  std::string_view name;
  std::string_view arch;
  std::string_view model;
  int sm_count;
  int shared_kib_per_sm;
  int l2_mib;
  double gigabytes_per_second;
  double megahertz;
  Rates rates;
};

// The first card of an architecture stands for it.
constexpr auto known_cards = std::to_array<KnownCard>({
    {"a100", "sm_80", "NVIDIA A100", 108, 164, 40, 2039, 1410, {1024, 64, 32, 64}},
    {"a40", "sm_86", "NVIDIA A40", 84, 100, 6, 696, 1740, {512, 128, 2, 2}},
    {"l40s", "sm_89", "NVIDIA L40S", 142, 100, 96, 864, 2520, {512, 128, 2, 2}},
    {"h100", "sm_90a", "NVIDIA H100 80GB HBM3", 132, 228, 50, 3352.32, 1980, {2048, 128, 64, 128}},
    {"h200", "sm_90a", "NVIDIA H200", 132, 228, 60, 4814.304, 1980, {2048, 128, 64, 128}},
    {"b200", "sm_100a", "NVIDIA B200", 148, 228, 126, 7700, 1965, {4096, 128, 64, 64}},
    {"b300", "sm_103a", "NVIDIA B300", 148, 228, 126, 7700, 2032, {4096, 128, 2, 2}},
    {"rtx5090", "sm_120a", "NVIDIA GeForce RTX 5090", 170, 100, 96, 1792, 2407, {256, 128, 2, 2}},
    {"gb10", "sm_121a", "NVIDIA GB10", 48, 100, 24, 273, 2418, {512, 128, 2, 2}},
    {"mi210", "gfx90a", "AMD Instinct MI210", 104, 64, 8, 1638, 1700, {512, 128, 64, 128}},
    {"mi300x", "gfx942", "AMD Instinct MI300X", 304, 64, 32, 5300, 2100, {1024, 128, 64, 128}},
    {"mi355x", "gfx950", "AMD Instinct MI355X", 256, 160, 32, 8000, 2400, {2048, 128, 64, 64}},
    // On RDNA, an SM is a pair of compute units.
    {"rx7900xtx", "gfx1100", "AMD Radeon RX 7900 XTX", 48, 64, 6, 960, 2500, {512, 128, 4, 4}},
    {"rx7800xt", "gfx1101", "AMD Radeon RX 7800 XT", 30, 64, 4, 624, 2430, {512, 128, 4, 4}},
    {"rx7600", "gfx1102", "AMD Radeon RX 7600", 16, 64, 2, 288, 2655, {512, 128, 4, 4}},
    {"rx9060xt", "gfx1200", "AMD Radeon RX 9060 XT", 16, 64, 4, 320, 3130, {1024, 128, 4, 4}},
    {"rx9070xt", "gfx1201", "AMD Radeon RX 9070 XT", 32, 64, 8, 640, 2970, {1024, 128, 4, 4}},
});

constexpr int kib = 1024;
// NVIDIA's driver keeps this much of each block's shared memory.
constexpr int reserved_shared_bytes = kib;
// Datasheets state Hopper's rate at 1830 MHz, and not at the highest clock.
constexpr double hopper_datasheet_clock = 1830e6;

const Rates& rates_of(const DeviceDescription& device) {
  const auto* card = std::ranges::find(known_cards, device.arch, &KnownCard::arch);
  if (card != known_cards.end()) return card->rates;
  // The first of the same generation, as sm_80 is for sm_87.
  card = std::ranges::find_if(known_cards, [&](const KnownCard& known) {
    const bool has_suffix = known.arch.starts_with("sm_") && known.arch.ends_with('a');
    return device.arch.starts_with(known.arch.substr(0, known.arch.size() - (has_suffix ? 2 : 1)));
  });
  return (card != known_cards.end() ? *card : known_cards[0]).rates;
}

}  // namespace

std::string as_file_name(std::string_view model) {
  // Not <cctype>, whose answers depend on the program's locale.
  const auto& ascii = std::use_facet<std::ctype<char>>(std::locale::classic());
  std::string name;
  for (const char c : model) name += ascii.is(std::ctype_base::alnum, c) ? ascii.tolower(c) : '-';
  return name;
}

std::string nvidia_target(int sm) {
  constexpr std::array specific = {90, 100, 103, 120, 121};
  return fmt::format("sm_{}{}", sm, std::ranges::count(specific, sm) > 0 ? "a" : "");
}

DeviceDescription describe_architecture(std::string_view name) {
  // Features, as in "gfx942:sramecc+:xnack-", change no plan.
  if (name.starts_with("gfx")) name = name.substr(0, name.find(':'));
  std::string names;
  for (const KnownCard& card : known_cards) {
    const bool lacks_suffix = name.starts_with("sm_") && card.arch == std::string(name) + 'a';
    if (card.name == name || card.arch == name || lacks_suffix) {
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
  return 2.0 * rates_of(device).tensor_16_bit / size_of(input);
}

double wide_multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input) {
  return input == DataType::f64 ? rates_of(device).best_f64 : rates_of(device).f32;
}

double plain_multiply_adds_per_sm_cycle(const DeviceDescription& device, DataType input) {
  return input == DataType::f64 ? rates_of(device).plain_f64 : rates_of(device).f32;
}

double peak_multiply_adds(const DeviceDescription& device) {
  const double clock =
      device.has_wgmma() ? std::min(device.clock_rate, hopper_datasheet_clock) : device.clock_rate;
  return clock * multiply_adds_per_sm_cycle(device, DataType::bf16) * device.sm_count;
}

}  // namespace tegula::plan
