// Random codes and scales, and the weights that they stand for by the formats' own definitions.
#pragma once

#include <vector>

#include <tegula/weights.hpp>

#include "support/gemm_case.hpp"

namespace tegula::test {

const std::vector<Packing>& every_packing();

// In host memory.
class RandomParts {
 public:
  // With `few_bits`, sums of their products with small integers are exact.
  RandomParts(const Packing& packing, int64_t batch, int64_t k, int64_t n, bool few_bits,
              unsigned seed);

  // They lie end to end in memory(), and here as if that started at `start`.
  BasicWeightParts<void> parts(void* start) const;

  std::vector<std::byte>& memory() { return memory_; }

  // A kernel rounds a weight to the activations' type, and applies the global scale to the sum.
  double weight(const Index& at, DataType rounded_to) const;

 private:
  Packing packing_;
  std::vector<std::byte> memory_;
  BasicWeightParts<void> parts_;
};

// Packs random weights into `bytes`, and writes their values to `values`.
void fill_packed(const GemmCase& x, const Matrix& values, const Matrix& bytes, unsigned seed);

}  // namespace tegula::test
