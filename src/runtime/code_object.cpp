#include "runtime/code_object.hpp"

#include <elf.h>

#include <cstring>

#include <nlohmann/json.hpp>

#include "base/fail.hpp"

namespace tegula::runtime::code_object {
namespace {

constexpr uint32_t metadata_note = 32;  // NT_AMDGPU_METADATA, which holds MessagePack
constexpr int register_bytes = 4;

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail(ErrorCode::compile_failed, "the code object is cut short.");
  }
  return bytes.substr(offset, size);
}

template <class Record>
Record read(std::string_view bytes, uint64_t offset) {
  Record record;
  std::memcpy(&record, part_of(bytes, offset, sizeof(record)).data(), sizeof(record));
  return record;
}

nlohmann::json kernels_in(std::string_view image) {
  const auto header = read<Elf64_Ehdr>(image, 0);
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read<Elf64_Shdr>(image, header.e_shoff + i * header.e_shentsize);
    if (section.sh_type != SHT_NOTE) continue;
    const std::string_view notes = part_of(image, section.sh_offset, section.sh_size);
    for (uint64_t at = 0; at < notes.size();) {
      const auto note = read<Elf64_Nhdr>(notes, at);
      at += sizeof(note) + detail::round_up(uint64_t{note.n_namesz}, 4);
      if (note.n_type == metadata_note) {
        const std::string_view packed = part_of(notes, at, note.n_descsz);
        return nlohmann::json::from_msgpack(packed).value("amdhsa.kernels",
                                                          nlohmann::json::array());
      }
      at += detail::round_up(uint64_t{note.n_descsz}, 4);
    }
  }
  fail(ErrorCode::compile_failed, "the code object has no metadata.");
}

}  // namespace

bool is_one(std::string_view image) {
  return image.starts_with(ELFMAG) && image.size() >= sizeof(Elf64_Ehdr) &&
         read<Elf64_Ehdr>(image, 0).e_machine == EM_AMDGPU;
}

std::optional<std::vector<int>> parameter_sizes(std::string_view image, std::string_view symbol) {
  for (const nlohmann::json& kernel : kernels_in(image)) {
    if (kernel.value(".name", "") != symbol) continue;
    std::vector<int> sizes;
    for (const nlohmann::json& parameter : kernel.value(".args", nlohmann::json::array())) {
      // The runtime adds the hidden ones.
      if (parameter.value(".value_kind", "").starts_with("hidden_")) continue;
      sizes.push_back(parameter.value(".size", 0));
    }
    return sizes;
  }
  return std::nullopt;
}

std::vector<KernelResources> kernel_resources(std::string_view image) {
  std::vector<KernelResources> kernels;
  for (const nlohmann::json& kernel : kernels_in(image)) {
    kernels.push_back({.symbol = kernel.value(".name", ""),
                       .registers = kernel.value(".vgpr_count", 0),
                       .static_shared_bytes = kernel.value(".group_segment_fixed_size", 0),
                       .stack_bytes = kernel.value(".private_segment_fixed_size", 0),
                       .spill_bytes = kernel.value(".vgpr_spill_count", 0) * register_bytes});
  }
  return kernels;
}

}  // namespace tegula::runtime::code_object
