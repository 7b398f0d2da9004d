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

  // Fills in the tensor maps. Returns false if TMA cannot describe one of the tensors.
  bool encode_maps(runtime::Backend& backend);

  // Whether tensors overlap that the kernel's first form would not access in the source's order.
  bool overlap_matters() const { return overlap_matters_; }

  void* data() { return bytes_.data(); }

 private:
  void check_overlaps(std::string_view function, std::span<const tile::detail::Argument> arguments);

  std::span<const tile::detail::Parameter> parameters_;
  std::vector<std::byte> bytes_;
  bool overlap_matters_ = false;
};

}  // namespace tegula::ops
