// D = alpha * A * B + beta * C, on the device where the data lives.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <tegula/device.hpp>
#include <tegula/device/core/access_property.hpp>
#include <tegula/epilogue.hpp>
#include <tegula/matrix.hpp>

namespace tegula {

// The part of D that one block computes.
struct TileShape {
  int m = 0;
  int n = 0;

  bool operator==(const TileShape&) const = default;
};

// How f32 inputs are multiplied. Other types ignore it.
enum class Precision {
  full,    // with all their bits
  tf32,    // rounded to 10 bits of mantissa, on the tensor cores
  tf32x3,  // as three tf32 products, about as exact as `full`; where that is not faster, as `full`
};

// Cuts a product into groups whose sizes only the device knows, such as the experts of a mixture.
struct Groups {
  enum class Axis {
    // Group g multiplies its rows of A by matrix g of B.
    m,
    // Group g multiplies its columns of A by its rows of B, into matrix g of D.
    k,
  };

  // Each group's end, in the product's memory. A group starts where the one before it ends.
  const int32_t* offsets = nullptr;
  int64_t count = 0;
  Axis axis = Axis::m;
  // Along M, rows past the last group are left as they are. These make them zero, in D and in the
  // epilogue's other outputs.
  bool zeroes_rest_of_d = false;
  bool zeroes_rest_of_saves = false;
};

// Choices that shape the plan.
struct GemmOptions {
  // Where to run. By default: the device that owns the pointers, and for host pointers the one
  // that TEGULA_DEVICE names, or the CPU.
  std::optional<Device> device = {};
  // Occupy at most this many multiprocessors. 0 means all.
  int max_sms = 0;
  // Let the kernel start while the one before it ends. It still waits before it reads anything.
  bool dependent_launch = true;
  // Pins the tile. By default the planner chooses.
  TileShape tile = {};
  // How long L2 should keep each matrix, in place of the planner's own hints. TMA follows them.
  std::optional<access_property> a_policy = {};
  std::optional<access_property> b_policy = {};
  std::optional<access_property> d_policy = {};
  Precision precision = Precision::full;
  // Leaves all of an FP8 sum to the tensor cores, which are faster but keep only about 14 bits.
  bool fast_accumulation = false;
  // A row of D gets the same bits whatever M and the batch are, and wherever the row lies.
  bool batch_invariant = false;
};

// Gives that many bytes on the product's device, or null if it has none. The call drops the pointer
// once its work is on the stream, so the memory may be reused only in that stream's order.
using WorkspaceAllocator = std::function<std::shared_ptr<void>(size_t bytes)>;

struct GemmArgs {
  ConstMatrix a;  // M x K
  ConstMatrix b;  // K x N, or packed weights
  Matrix d;       // M x N
  // M x N, of D's type; it may be D itself. Not read when beta is 0.
  ConstMatrix c = {};
  double alpha = 1;
  double beta = 0;
  StreamArgument stream = nullptr;
  // Device memory for the call's own use; see workspace_size(). By default the library has its own.
  std::span<std::byte> workspace = {};
  GemmOptions options = {};
  // What to store in D, in terms of epilogue::acc. By default just that, or with a gate
  // silu(gate_acc) * acc.
  epilogue::Expression epilogue = {};
  // A second B, of the same type and shape. Its product with A is the epilogue's gate_acc.
  ConstMatrix gate = {};
  // Factors of f32 for the elements of 8-bit operands. Along M or N there is one for all, one for
  // each, or one for every 128. Along K there is one for all, or one for every 128.
  ConstMatrix scale_a = {};
  ConstMatrix scale_b = {};
  ConstMatrix scale_gate = {};  // of scale_b's shape
  std::optional<Groups> groups = {};
  // Where the workspace comes from if `workspace` is empty. It is asked only if one is needed.
  WorkspaceAllocator allocator = {};
  // M indices in the product's memory. Row i of D then comes from row a_rows[i] of A, which may
  // have any height, or from zeros if there is no such row. Groups, scales and epilogues count D's
  // rows.
  std::optional<std::span<const int32_t>> a_rows = {};
};

// Plans, compiles on first use, and launches. A batch of 1 in A, B or C broadcasts.
void gemm(const GemmArgs& args);

// As gemm(), unless that would wait for the compiler: then it returns false, with the product not
// done. warm() or a Plan, on any thread, compiles what was missing.
bool try_gemm(const GemmArgs& args);

// The bytes of workspace that gemm(args) needs, often 0.
size_t workspace_size(const GemmArgs& args);

// The problem, tile, pipeline and kernel that gemm(args) would use, and why. Compiles nothing.
// The pointers may be null, which stands for well-aligned memory on the preferred device.
std::string describe(const GemmArgs& args);

// What may change between the launches of a Plan.
struct PlanArgs {
  const void* a = nullptr;
  const void* b = nullptr;
  void* d = nullptr;
  const void* c = nullptr;
  double alpha = 1;
  double beta = 0;
  StreamArgument stream = nullptr;
  std::span<std::byte> workspace = {};
  // In place of the planned one. Other scalars and pointers need no new plan.
  std::optional<epilogue::Expression> epilogue = {};
  // Each stays as it was planned if it is null here.
  const void* gate = nullptr;
  const float* scale_a = nullptr;
  const float* scale_b = nullptr;
  const float* scale_gate = nullptr;
  const int32_t* offsets = nullptr;
  const int32_t* a_rows = nullptr;
};

// A product planned and compiled once, and launched many times, from any thread.
class Plan {
 public:
  // Takes types, extents, strides and options from `args`. The pointers may be null, as in
  // describe().
  explicit Plan(const GemmArgs& args);

  // Pointers that are less aligned than the planned ones are fine: they get a plan of their own.
  void run(const PlanArgs& args) const;

  size_t workspace_size() const;
  std::string describe() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tegula
