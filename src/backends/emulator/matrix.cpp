// A warp's matrix moves, ldmatrix and stmatrix, and the tensor cores' input formats.
//
// Both rest on one layout. In an 8 x 8 matrix of 16-bit elements, lane 4r + c holds the elements 2c
// and 2c + 1 of row r in one register. So a row's 16 bytes are the registers of four lanes in turn.
#include <bit>
#include <cstring>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr int matrix_rows = 8;
constexpr int lanes_per_row = 4;
constexpr int matrix_lanes = matrix_rows * lanes_per_row;

struct Matrix {
  std::array<std::array<uint16_t, matrix_rows>, matrix_rows> rows;

  void* register_of(int lane) { return &rows[lane / lanes_per_row][lane % lanes_per_row * 2]; }

  void transpose() {
    for (int row = 0; row < matrix_rows; ++row) {
      for (int column = 0; column < row; ++column) std::swap(rows[row][column], rows[column][row]);
    }
  }
};

template <class Register, class Row = SharedAddress>
struct MatrixMove {
  Row row;
  Register* registers;
};

const void* read_row(Block& block, SharedAddress row) {
  return block.shared.read(row, chunk_bytes);
}

const void* read_row(Block& /*block*/, const void* row) {
  if (reinterpret_cast<uintptr_t>(row) % chunk_bytes != 0) {
    report("misaligned access: ldmatrix reads {}, which is not a multiple of 16.", row);
  }
  return row;
}

template <class Row>
void load_matrices(Row row, uint32_t* registers, int count, bool transposed) {
  using Move = MatrixMove<uint32_t, Row>;
  Thread& thread = running_on_nvidia("ldmatrix");
  const Move own = {row, registers};
  if (!converge_whole_warp(thread, "ldmatrix", &own)) return;
  const std::span<Thread> lanes = thread.warp->lanes;
  for (int i = 0; i < count; ++i) {
    Matrix matrix;
    for (int r = 0; r < matrix_rows; ++r) {
      const Row address = operands_of<Move>(lanes[i * matrix_rows + r]).row;
      std::memcpy(&matrix.rows[r], read_row(*thread.block, address), chunk_bytes);
    }
    if (transposed) matrix.transpose();
    for (int lane = 0; lane < matrix_lanes; ++lane) {
      std::memcpy(&operands_of<Move>(lanes[lane]).registers[i], matrix.register_of(lane),
                  sizeof(uint32_t));
    }
  }
}

void store_matrices(SharedAddress row, const uint32_t* registers, int count, bool transposed) {
  using Move = MatrixMove<const uint32_t>;
  Thread& thread = running_on_sm90("stmatrix");
  const Move own = {row, registers};
  if (!converge_whole_warp(thread, "stmatrix", &own)) return;
  const std::span<Thread> lanes = thread.warp->lanes;
  for (int i = 0; i < count; ++i) {
    Matrix matrix;
    for (int lane = 0; lane < matrix_lanes; ++lane) {
      std::memcpy(matrix.register_of(lane), &operands_of<Move>(lanes[lane]).registers[i],
                  sizeof(uint32_t));
    }
    if (transposed) matrix.transpose();
    for (int r = 0; r < matrix_rows; ++r) {
      const Thread& writer = lanes[i * matrix_rows + r];
      std::memcpy(
          thread.block->shared.write(operands_of<Move>(writer).row, chunk_bytes, writer.index),
          &matrix.rows[r], chunk_bytes);
    }
  }
}

template <class Format>
void decode_as(const void* elements, int count, float* values) {
  using Bits = typename Format::Bits;
  static const std::vector<float> table = [] {
    std::vector<float> all(size_t{1} << 8 * sizeof(Bits));
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = Format::decode(bits);
    return all;
  }();
  for (int i = 0; i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, static_cast<const Bits*>(elements) + i, sizeof(bits));
    values[i] = table[bits];
  }
}

// The tensor cores ignore the low 13 bits.
void decode_tf32(const void* elements, int count, float* values) {
  std::memcpy(values, elements, count * sizeof(float));
  for (float& value : std::span(values, count)) {
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~uint32_t{0x1fff});
  }
}

}  // namespace

void decode_elements(DataType type, const void* elements, int count, float* values) {
  switch (type) {
    case DataType::f16:
      return decode_as<detail::HalfFormat>(elements, count, values);
    case DataType::bf16:
      return decode_as<detail::BfloatFormat>(elements, count, values);
    case DataType::e4m3:
      return decode_as<detail::E4m3Format>(elements, count, values);
    case DataType::e5m2:
      return decode_as<detail::E5m2Format>(elements, count, values);
    case DataType::f32:
      return decode_tf32(elements, count, values);
    default:
      report("illegal instruction: this type is not summed in f32.");
  }
}

void add_matrix_instructions(Machine& machine) {
  machine.load_matrices = load_matrices;
  machine.load_matrices_at = load_matrices;
  machine.store_matrices = store_matrices;
  machine.mma_sync = mma_sync;
  machine.wave_mma = wave_mma;
}

}  // namespace tegula::backends::emulator
