// A warp's matrix instructions: ldmatrix, stmatrix and mma.sync.
//
// All rest on one layout. In an 8 x 8 matrix of 16-bit elements, lane 4r + c holds the elements 2c
// and 2c + 1 of row r in one register. So a row's 16 bytes are the registers of four lanes in turn.
#include <cstring>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::emulated::MmaSync;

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

template <class Register>
struct MatrixMove {
  SharedAddress row;
  Register* registers;
};

void load_matrices(SharedAddress row, uint32_t* registers, int count, bool transposed) {
  using Move = MatrixMove<uint32_t>;
  Thread& thread = running_thread();
  const Move own = {row, registers};
  if (!converge_whole_warp(thread, "ldmatrix", &own)) return;
  const std::span<Thread> lanes = thread.warp->lanes;
  for (int i = 0; i < count; ++i) {
    Matrix matrix;
    for (int r = 0; r < matrix_rows; ++r) {
      const SharedAddress address = operands_of<Move>(lanes[i * matrix_rows + r]).row;
      std::memcpy(&matrix.rows[r], thread.block->shared.read(address, chunk_bytes), chunk_bytes);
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

// m16n8 with 32 bytes of K, which is the shape's form for every type. A's registers 0 to 3 are its
// quarters, down and then along K; B's two are its halves along K, with a column in each row.
void mma_sync(const MmaSync& own) {
  constexpr int m = 16;
  constexpr int n = 8;
  constexpr int k_words = 8;
  constexpr int most_k = 32;
  Thread& thread = running_thread();
  if (!converge_whole_warp(thread, "mma.sync", &own)) return;

  std::array<uint32_t, size_t{m} * k_words> a_words;
  std::array<uint32_t, size_t{n} * k_words> b_words;
  for (int lane = 0; lane < matrix_lanes; ++lane) {
    const auto& operands = operands_of<MmaSync>(thread.warp->lanes[lane]);
    const int first = lane / lanes_per_row * k_words + lane % lanes_per_row;
    for (int i = 0; i < 4; ++i) {
      a_words[first + i % 2 * matrix_rows * k_words + i / 2 * lanes_per_row] = operands.a[i];
    }
    for (int i = 0; i < 2; ++i) b_words[first + i * lanes_per_row] = operands.b[i];
  }

  const int k = most_k / size_of(own.type);
  std::array<float, size_t{m} * most_k> a;
  std::array<float, size_t{n} * most_k> b;
  decode_elements(own.type, a_words.data(), m * k, a.data());
  decode_elements(own.type, b_words.data(), n * k, b.data());
  std::array<std::array<float, n>, most_k> b_rows;
  for (int column = 0; column < n; ++column) {
    for (int i = 0; i < k; ++i) b_rows[i][column] = b[column * k + i];
  }

  for (int row = 0; row < m; ++row) {
    std::array<float, n> sums = {};
    for (int i = 0; i < k; ++i) {
#pragma GCC unroll 8
      for (int column = 0; column < n; ++column) sums[column] += a[row * k + i] * b_rows[i][column];
    }
    for (int column = 0; column < n; ++column) {
      const Thread& holder = thread.warp->lanes[row % matrix_rows * lanes_per_row + column / 2];
      operands_of<MmaSync>(holder).d[row / matrix_rows * 2 + column % 2] += sums[column];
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

}  // namespace

void decode_elements(DataType type, const void* elements, int count, float* values) {
  switch (type) {
    case DataType::f16:
      return decode_as<detail::HalfFormat>(elements, count, values);
    case DataType::bf16:
      return decode_as<detail::BfloatFormat>(elements, count, values);
    default:
      report("illegal instruction: the emulator's tensor cores take f16 and bf16.");
  }
}

void add_matrix_instructions(Machine& machine) {
  machine.load_matrices = load_matrices;
  machine.store_matrices = store_matrices;
  machine.mma_sync = mma_sync;
}

}  // namespace tegula::backends::emulator
