// mma.sync. Every form has one layout, counted in registers. Lane 4r + c holds register c of row r
// in each block of 8 rows by 4 registers. A's blocks go down and then along K. B has a column in
// each row, and its blocks go along K.
#include <cmath>
#include <cstring>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::emulated::MmaOperand;
using arch::emulated::MmaSync;

constexpr int block_rows = 8;
constexpr int block_registers = 4;
constexpr int n = 8;
constexpr size_t most_elements = size_t{16} * 32;

// The rows of A or the columns of B, one after another.
template <class Sum>
using Lines = std::array<Sum, most_elements>;

void decode(const MmaOperand& operand, const void* elements, int count, float* values) {
  decode_elements(operand.type, elements, count, values);
}

void decode(const MmaOperand& /*operand*/, const void* elements, int count, double* values) {
  std::memcpy(values, elements, count * sizeof(double));
}

// Integers are summed unsigned, so that they wrap around.
void decode(const MmaOperand& operand, const void* elements, int count, uint32_t* values) {
  const auto* bytes = static_cast<const uint8_t*>(elements);
  for (int i = 0; i < count; ++i) {
    values[i] = operand.is_unsigned ? bytes[i] : static_cast<int8_t>(bytes[i]);
  }
}

// A register is as wide as a sum, whatever it holds.
template <class Sum>
Lines<Sum> gather(const Warp& warp, MmaOperand MmaSync::*operand, int lines, int line_registers) {
  const int blocks_down = lines / block_rows;
  Lines<Sum> registers;
  for (const Thread& lane : warp.lanes) {
    const auto* own = static_cast<const char*>((operands_of<MmaSync>(lane).*operand).registers);
    for (int i = 0; i < blocks_down * line_registers / block_registers; ++i) {
      const int line = i % blocks_down * block_rows + lane.position.lane / block_registers;
      const int along = i / blocks_down * block_registers + lane.position.lane % block_registers;
      std::memcpy(&registers[line * line_registers + along], own + i * sizeof(Sum), sizeof(Sum));
    }
  }
  const MmaOperand& format = operands_of<MmaSync>(warp.lanes[0]).*operand;
  Lines<Sum> values;
  decode(format, registers.data(), lines * line_registers * sizeof(Sum) / size_of(format.type),
         values.data());
  return values;
}

template <class Sum>
void multiply(const Warp& warp, const MmaSync& own) {
  const int line_registers = own.m / block_rows * block_registers;
  const int k = line_registers * sizeof(Sum) / size_of(own.a.type);
  const Lines<Sum> a = gather<Sum>(warp, &MmaSync::a, own.m, line_registers);
  const Lines<Sum> b = gather<Sum>(warp, &MmaSync::b, n, line_registers);
  Lines<Sum> b_rows;
  for (int column = 0; column < n; ++column) {
    for (int i = 0; i < k; ++i) b_rows[i * n + column] = b[column * k + i];
  }

  for (int row = 0; row < own.m; ++row) {
    const auto d = [&](int column) -> Sum& {
      const Thread& holder = warp.lanes[row % block_rows * block_registers + column / 2];
      return static_cast<Sum*>(operands_of<MmaSync>(holder).d)[row / block_rows * 2 + column % 2];
    };
    if constexpr (std::is_same_v<Sum, double>) {
      for (int column = 0; column < n; ++column) {
        Sum& sum = d(column);
        for (int i = 0; i < k; ++i) sum = std::fma(a[row * k + i], b[column * k + i], sum);
      }
    } else {
      std::array<Sum, n> sums = {};
      for (int i = 0; i < k; ++i) {
#pragma GCC unroll 8
        for (int column = 0; column < n; ++column) {
          sums[column] += a[row * k + i] * b_rows[i * n + column];
        }
      }
      for (int column = 0; column < n; ++column) d(column) += sums[column];
    }
  }
}

}  // namespace

void mma_sync(const MmaSync& own) {
  const DataType type = own.a.type;
  if (type == DataType::e4m3 || type == DataType::e5m2) running_on_sm90("mma.sync for FP8");
  if (type == DataType::f64 && own.m > block_rows) running_on_sm90("mma.sync m16n8k8 for f64");
  Thread& thread = running_on_nvidia("mma.sync");
  if (!converge_whole_warp(thread, "mma.sync", &own)) return;
  if (type == DataType::f64) return multiply<double>(*thread.warp, own);
  if (type == DataType::i8) return multiply<uint32_t>(*thread.warp, own);
  multiply<float>(*thread.warp, own);
}

}  // namespace tegula::backends::emulator
