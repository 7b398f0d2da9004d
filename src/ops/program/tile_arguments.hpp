#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <tegula/tile_kernel.hpp>

#include "runtime/backend.hpp"

namespace tegula::ops {

// The arguments of a tile kernel, checked and laid out as its one real parameter.
class TileArguments {
 public:
  // Throws ErrorCode::invalid_argument for an argument that does not suit its parameter.
  TileArguments(const tile::detail::Signature& signature, std::string_view function,
                std::span<const tile::detail::Argument> arguments);

  // Fills in the tensor map of each span that has one, if TMA can describe its tensor. Returns
  // whether it can describe all.
  bool encode_maps(runtime::Backend& backend);

  // Whether a written tensor overlaps a const one.
  bool overlap_matters() const { return overlap_matters_; }

  // For a kernel that may, or may not, read through plain pointers.
  void* data(bool may_read_plainly) {
    bytes_.back() = std::byte{may_read_plainly};
    return bytes_.data();
  }

 private:
  void find_overlaps(std::span<const tile::detail::Argument> arguments);

  std::span<const tile::detail::Parameter> parameters_;
  std::vector<std::byte> bytes_;
  bool overlap_matters_ = false;
};

}  // namespace tegula::ops
