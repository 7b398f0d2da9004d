// Weights of 4 or 8 bits, packed for products with f16 or bf16 activations. See docs/weights.md.
#pragma once

#include <tegula/gemm.hpp>

namespace tegula {

// K x N weights as checkpoints state them. All may have any strides, and a batch. One matrix of
// scales, zero points or global scales may serve the whole batch.
template <class Void>
struct BasicWeightParts {
  // K x N of u8, with one code in each. For the format e4m3 they may be of that type.
  BasicMatrix<Void> codes;
  // ceil(K / group size) x N, of a floating-point type. For FP4 they may be u8, with their bits.
  BasicMatrix<Void> scales;
  // For int4 and int8, like `scales` but of u8. Without them, the middle code is 0.
  BasicMatrix<Void> zeros = {};
  // For nvfp4, a factor of f32: 1 x 1, or 1 x N.
  BasicMatrix<Void> global_scale = {};
};

using WeightParts = BasicWeightParts<const void>;

// Where a conversion runs, and where its result's memory comes from.
struct WeightOptions {
  StreamArgument stream = nullptr;
  std::optional<Device> device = {};  // as in GemmOptions
  // Must give a multiple of 16 for an address. By default the device's own memory.
  WorkspaceAllocator allocator = {};
};

// A view of packed weights at `data`, for gemm()'s `b` or `gate`. The bytes are the same on every
// device, so they may be copied. They may differ in the next release, so do not store them.
constexpr ConstMatrix packed_matrix(const void* data, const Packing& packing, int64_t k, int64_t n,
                                    int64_t batch = 1) {
  const detail::RecordLayout layout = {packing};
  return {data,   DataType::u8, k, n, 0, layout.line_stride(k), batch, layout.matrix_bytes(k, n),
          packing};
}

// Such a view that owns its memory. Copies share it.
struct PackedWeights {
  ConstMatrix view;
  std::shared_ptr<void> memory;

  size_t bytes() const { return view.batch * view.batch_stride; }

  operator ConstMatrix() const { return view; }
};

// These two wait for their work, since they refuse what is out of range or not finite.

// The number of rows of scales gives the group size.
PackedWeights pack(const WeightParts& parts, WeightFormat format,
                   const WeightOptions& options = {});

struct Quantization {
  WeightFormat format;
  // By default 128, or what the format fixes. 0 gives each column one scale.
  std::optional<int> group_size = {};
  bool has_zeros = false;
};

// Rounds to nearest. The scales have b's type, unless the format fixes theirs.
PackedWeights quantize(const ConstMatrix& b, const Quantization& how,
                       const WeightOptions& options = {});

// Writes as many rows as `out` has, from `first_row` on, which is a multiple of 64.
void dequantize(const ConstMatrix& weights, const Matrix& out, const WeightOptions& options = {},
                int64_t first_row = 0);

// The inverse of pack(). The scales have the packing's type, and nvfp4's global scale is 1 x N.
void unpack(const ConstMatrix& weights, const BasicWeightParts<void>& parts,
            const WeightOptions& options = {});

}  // namespace tegula
