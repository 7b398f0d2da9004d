// Runs cases on a device, and compares them with the reference.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/gemm_case.hpp"

namespace tegula::test {

// The values of a case, with guard zones round every matrix. What is not to be read is NaN.
class GemmData {
 public:
  // Uses `spare` if that is large enough, since allocating on a GPU takes longer than a product.
  GemmData(Device device, const GemmCase& x, std::span<std::byte> spare = {});

  GemmArgs args() const;

  // All of it lies here, from the start of a page.
  std::span<std::byte> memory() const { return {memory_, before_.size()}; }

  // Starts over at the same addresses, with as many offsets as before.
  void reset(const std::vector<int32_t>& offsets = {});

  // D's values in one matrix of the batch, row by row.
  std::vector<double> result(int batch) const;

  // What is wrong with the outputs, or "".
  std::string verdict() const;

 private:
  void fill_and_upload();
  std::vector<std::byte> download() const;

  Device device_;
  GemmCase case_;
  std::vector<std::byte> before_;
  std::optional<Buffer<std::byte>> own_;
  std::byte* memory_ = nullptr;
};

// What goes wrong in running the case, or "".
std::string verdict_on(Device device, const GemmCase& x, std::span<std::byte> spare = {});

// Runs the cases on all cores, since most of their time goes into compiling, and reports failures.
void expect_right(Device device, std::vector<GemmCase> cases);

}  // namespace tegula::test
