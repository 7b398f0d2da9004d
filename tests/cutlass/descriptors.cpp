// Compares what the Blackwell kernel gives tcgen05.mma with what CUTLASS's encoders make of the
// same tiles. The emulator's author also wrote the kernel, so it cannot be the only judge.
// scripts/check-descriptors builds and runs this.
#include <cstdio>
#include <vector>

#include <cute/tensor.hpp>

#include <cute/atom/mma_traits_sm100.hpp>

#include <tegula/device/fragment/tensor_accumulator.hpp>

namespace {

using tegula::DataType, tegula::Major;
using tegula::arch::emulated::Tcgen05Mma;
namespace umma = cute::UMMA;

constexpr uint64_t address_field = 0x3fff;
constexpr uint64_t leading_field = uint64_t{0x3fff} << 16;

std::vector<Tcgen05Mma> issued;
int compared = 0;
int different = 0;

void compare(uint64_t ours, uint64_t theirs, const char* what) {
  ++compared;
  if (ours == theirs) return;
  ++different;
  std::printf("%#lx is not %#lx in %s\n", ours, theirs, what);
}

template <Major Order>
constexpr umma::Major major_of = Order == Major::k ? umma::Major::K : umma::Major::MN;

// The descriptor of the step-th 32 bytes of K, in a tile at address 0.
template <class T, int Lines, Major Order>
void compare_operand(uint64_t ours, int step) {
  using namespace cute;
  constexpr int depth = 128 / sizeof(T);
  const auto shape = make_shape(Int<Lines>{}, Int<depth>{});
  const auto layout = [&] {
    if constexpr (Order == Major::k) {
      return tile_to_shape(umma::Layout_K_SW128_Atom<T>{}, shape);
    } else {
      // A panel has all of the tile's K.
      return tile_to_shape(umma::Layout_MN_SW128_Atom<T>{}, shape, Step<_2, _1>{});
    }
  }();
  alignas(1024) static T memory[Lines * depth];
  const auto slice = local_tile(make_tensor(make_smem_ptr(memory), layout),
                                make_shape(Int<Lines>{}, Int<depth / 4>{}), make_coord(0, step));
  // On the host, CUTLASS cannot turn a pointer into an address in shared memory.
  const uint64_t address = (raw_pointer_cast(slice.data()) - memory) * sizeof(T) / 16;
  const uint64_t theirs =
      (umma::make_umma_desc<major_of<Order>>(slice).desc_ & ~address_field) | address;
  // With one panel there is no distance to the next, and CUTLASS leaves 0 there.
  const uint64_t unused = Order == Major::mn && Lines == depth ? leading_field : 0;
  compare(ours & ~unused, theirs & ~unused, __PRETTY_FUNCTION__);
}

template <DataType Input, class T, int Blocks, int N, Major A, Major B>
void compare_tile() {
  constexpr int depth = 128 / sizeof(T);
  constexpr int lines = N / Blocks;
  constexpr bool is_supported =
      (sizeof(T) < 4 || (A == Major::k && B == Major::k)) && (B == Major::k || lines % depth == 0);
  if constexpr (is_supported) {
    using tegula::OperandLayout, tegula::fragment::SharedOperand;
    using Sum = std::conditional_t<Input == DataType::i8, int32_t, float>;
    issued.clear();
    tegula::fragment::TensorAccumulator<Input, Blocks>{}.multiply(
        SharedOperand<OperandLayout{128, depth, sizeof(T), A}>{0},
        SharedOperand<OperandLayout{lines, depth, sizeof(T), B}>{0}, false);
    const auto instruction =
        umma::make_instr_desc<T, T, Sum, 128 * Blocks, N, major_of<A>, major_of<B>>();
    for (int step = 0; step < 4; ++step) {
      compare(issued.at(step).instruction, instruction.desc_, __PRETTY_FUNCTION__);
      compare_operand<T, 128, A>(issued[step].a, step);
      compare_operand<T, lines, B>(issued[step].b, step);
    }
  }
}

template <DataType Input, class T, int N = 32>
void compare_type() {
  const auto each_layout = []<int Blocks>(cute::Int<Blocks>) {
    compare_tile<Input, T, Blocks, N, Major::k, Major::k>();
    compare_tile<Input, T, Blocks, N, Major::k, Major::mn>();
    compare_tile<Input, T, Blocks, N, Major::mn, Major::k>();
    compare_tile<Input, T, Blocks, N, Major::mn, Major::mn>();
  };
  each_layout(cute::Int<1>{});
  each_layout(cute::Int<2>{});
  if constexpr (N < 256) compare_type<Input, T, N + 32>();
}

}  // namespace

int main() {
  tegula::arch::emulated::Machine recorder = {};
  recorder.tcgen05_mma = [](const Tcgen05Mma& mma) { issued.push_back(mma); };
  tegula::arch::emulated::machine = &recorder;
  compare_type<DataType::f16, cutlass::half_t>();
  compare_type<DataType::bf16, cutlass::bfloat16_t>();
  compare_type<DataType::f32, cutlass::tfloat32_t>();
  compare_type<DataType::e4m3, cutlass::float_e4m3_t>();
  compare_type<DataType::e5m2, cutlass::float_e5m2_t>();
  compare_type<DataType::i8, int8_t>();
  std::printf("%d of %d descriptors differ from CUTLASS's.\n", different, compared);
  return different == 0 ? 0 : 1;
}
