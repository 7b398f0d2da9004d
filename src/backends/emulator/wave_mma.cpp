// AMD's MFMA and WMMA. The layouts here go from an element to its lane, and share nothing with the
// fragments' maps, which go the other way.
#include <cmath>
#include <cstring>

#include <tegula/device/core/fnuz.hpp>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::emulated::MmaOperand;
using arch::emulated::WaveMma;

enum class Generation { cdna2, cdna3, rdna3, rdna4 };

constexpr int largest_side = 32;
constexpr size_t most_inputs = 512;

Generation generation_of(const plan::DeviceDescription& device) {
  if (device.arch == "gfx90a") return Generation::cdna2;
  if (device.arch == "gfx942") return Generation::cdna3;
  if (device.arch == "gfx1100") return Generation::rdna3;
  if (device.arch == "gfx1201") return Generation::rdna4;
  report("illegal instruction: {} has no MFMA or WMMA.", device.arch);
}

// A lane, and the number of an element in its registers.
struct Slot {
  int lane;
  int index;
};

class Instruction {
 public:
  Instruction(Generation generation, const WaveMma& operands)
      : generation_(generation), operands_(operands), bytes_(size_of(operands.a.type)) {
    const int copies = generation == Generation::rdna3 ? 2 : 1;
    const int lanes = is_cdna() ? 64 : 32;
    const int sum_bytes = bytes_ == sizeof(double) ? 8 : 4;
    if (depth() == 0 || operands.input_bytes * lanes != side() * depth() * bytes_ * copies ||
        operands.sum_bytes * lanes != side() * side() * sum_bytes) {
      report("illegal instruction: this architecture has no {0} x {0} product of these operands.",
             side());
    }
  }

  template <class Sum>
  void multiply(const Warp& warp) const {
    const auto a = gather<Sum>(warp, &WaveMma::a);
    const auto b = gather<Sum>(warp, &WaveMma::b);
    const int depth = this->depth();
    for (int row = 0; row < side(); ++row) {
      for (int column = 0; column < side(); ++column) {
        const Slot slot = sum_slot(row, column);
        Sum& d = static_cast<Sum*>(operands_of<WaveMma>(warp.lanes[slot.lane]).d)[slot.index];
        const Sum* const x = &a[row * depth];
        const Sum* const y = &b[column * depth];
        if constexpr (std::is_floating_point_v<Sum>) {
          if (bytes_ == sizeof(Sum)) {
            for (int k = 0; k < depth; ++k) d = std::fma(x[k], y[k], d);
            continue;
          }
        }
        Sum sum = 0;
        for (int k = 0; k < depth; ++k) sum += x[k] * y[k];
        d += sum;
      }
    }
  }

 private:
  bool is_cdna() const {
    return generation_ == Generation::cdna2 || generation_ == Generation::cdna3;
  }

  int side() const { return operands_.side; }

  // The instruction's K, or 0 if there is no such instruction.
  int depth() const {
    const DataType type = operands_.a.type;
    const bool is_fp8 = bytes_ == 1 && type != DataType::i8;
    if (!is_cdna()) {
      const bool exists = bytes_ <= 2 && (!is_fp8 || generation_ == Generation::rdna4);
      return exists && side() == 16 ? 16 : 0;
    }
    const bool is_cdna3 = generation_ == Generation::cdna3;
    if (operands_.a.is_unsigned || operands_.b.is_unsigned) return 0;
    if (side() != 16 && (side() != largest_side || type == DataType::f64)) return 0;
    if (is_fp8 || operands_.is_tf32) return is_cdna3 ? 512 / bytes_ / side() : 0;
    if (type == DataType::i8) return (is_cdna3 ? 512 : 256) / side();
    return (bytes_ == 2 ? 256 : 64) / side();
  }

  // Of A[0][k] and of B[k][0]. The other lines are in the lanes that follow.
  Slot input_slot(int k) const {
    const int per_lane = operands_.input_bytes / bytes_;
    if (generation_ == Generation::rdna3) return {0, k};
    if (generation_ == Generation::rdna4 && bytes_ == 2) {
      return {16 * (k >> 2 & 1), (k >> 3) * 4 + (k & 3)};
    }
    return {side() * (k / per_lane), k % per_lane};
  }

  Slot sum_slot(int row, int column) const {
    if (generation_ == Generation::rdna3) return {16 * (row & 1) + column, row >> 1};
    if (generation_ == Generation::rdna4) return {16 * (row >> 3) + column, row & 7};
    if (bytes_ == sizeof(double)) return {16 * (row & 3) + column, row >> 2};
    if (side() == 16) return {16 * (row >> 2) + column, row & 3};
    return {32 * (row >> 2 & 1) + column, 4 * (row >> 3) + (row & 3)};
  }

  // The lines of an operand, one after another.
  template <class Sum>
  std::array<Sum, most_inputs> gather(const Warp& warp, MmaOperand WaveMma::*operand) const {
    const auto registers = [&](int lane) {
      return static_cast<const char*>((operands_of<WaveMma>(warp.lanes[lane]).*operand).registers);
    };
    const int depth = this->depth();
    std::array<char, most_inputs * sizeof(double)> elements;
    for (int k = 0; k < depth; ++k) {
      const Slot first = input_slot(k);
      for (int line = 0; line < side(); ++line) {
        std::memcpy(&elements[size_t{1} * (line * depth + k) * bytes_],
                    registers(first.lane + line) + ptrdiff_t{first.index} * bytes_, bytes_);
      }
    }
    for (int lane = 0; generation_ == Generation::rdna3 && lane < 16; ++lane) {
      if (std::memcmp(registers(lane), registers(lane + 16), operands_.input_bytes) == 0) continue;
      report("divergent warp: WMMA needs the same inputs in lanes {} and {}.", lane, lane + 16);
    }
    std::array<Sum, most_inputs> values;
    decode(operands_.*operand, elements.data(), side() * depth, values.data());
    return values;
  }

  void decode(const MmaOperand& format, const char* elements, int count, float* values) const {
    if (format.type == DataType::f32 && !operands_.is_tf32) {
      std::memcpy(values, elements, count * sizeof(float));
    } else if (bytes_ == 1 && generation_ == Generation::cdna3) {
      for (int i = 0; i < count; ++i) {
        values[i] = format.type == DataType::e4m3 ? detail::FnuzFormat<4, 3>::decode(elements[i])
                                                  : detail::FnuzFormat<5, 2>::decode(elements[i]);
      }
    } else {
      decode_elements(format.type, elements, count, values);
    }
  }

  static void decode(const MmaOperand& /*format*/, const char* elements, int count,
                     double* values) {
    std::memcpy(values, elements, count * sizeof(double));
  }

  // Integers are summed unsigned, so that they wrap around.
  static void decode(const MmaOperand& format, const char* elements, int count, uint32_t* values) {
    for (int i = 0; i < count; ++i) {
      values[i] =
          format.is_unsigned ? static_cast<uint8_t>(elements[i]) : static_cast<int8_t>(elements[i]);
    }
  }

  Generation generation_;
  const WaveMma& operands_;
  int bytes_;  // of an input
};

}  // namespace

void wave_mma(const WaveMma& own) {
  Thread& thread = running_thread();
  if (!converge_whole_warp(thread, "a matrix instruction", &own)) return;
  const Instruction instruction(generation_of(thread.block->cluster.grid.device), own);
  if (own.a.type == DataType::f64) return instruction.multiply<double>(*thread.warp);
  if (own.a.type == DataType::i8) return instruction.multiply<uint32_t>(*thread.warp);
  instruction.multiply<float>(*thread.warp);
}

}  // namespace tegula::backends::emulator
