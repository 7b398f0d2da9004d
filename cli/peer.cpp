#include "peer.hpp"

#include "tools/baseline.hpp"

namespace tegula::cli {

Peer peer_of(const tools::Shape& shape) {
  using tools::Scales;
  Peer peer = {shape, "cuBLASLt"};
  tools::Shape& theirs = peer.shape;
  theirs.config.clear();
  if (shape.batch_invariant) {
    theirs.batch_invariant = false;
    return {theirs, "Tegula default", true};
  }
  if (shape.weights != WeightFormat::none) {
    theirs.weights = WeightFormat::none;
    theirs.group_size.reset();
    theirs.has_zeros = false;
    peer.label += " unpacked";
  }
  if (shape.groups > 0) {
    theirs.groups = 0;
    peer.label += " dense";
  }
  if (shape.precision == Precision::tf32x3) {
    theirs.precision = Precision::full;
    peer.label += " f32";
  }
  if (shape.scales != Scales::none && shape.batch > 1) {
    theirs.scales = Scales::none;
    peer.label += " unscaled";
  } else if (shape.scales == Scales::block) {
    theirs.scales = Scales::tensor;
    peer.label += " per-tensor";
  }
  if (shape.gate) peer.label += " + gate kernel";
  if (!shape.epilogue.empty() && (shape.gate || !tools::baseline_fuses(shape.epilogue))) {
    theirs.epilogue.clear();
    peer.label += ", no epilogue";
  }
  return peer;
}

}  // namespace tegula::cli
