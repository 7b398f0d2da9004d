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

  void* data() { return bytes_.data(); }

 private:
  std::span<const tile::detail::Parameter> parameters_;
  std::vector<std::byte> bytes_;
};

}  // namespace tegula::ops
