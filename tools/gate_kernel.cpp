#include "tools/gate_kernel.hpp"

#include <fmt/core.h>

#include "tools/shape_text.hpp"

namespace tegula::tools {
namespace {

constexpr int threads = 256;
constexpr int widest_load_bytes = 16;

constexpr const char* source = R"(
#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/data_type.hpp>
#include <tegula/device/kernels/gemm/operations.hpp>

using T = tegula::Element<tegula::DataType::TYPE>;
using Value = tegula::kernels::Scaled<T>;
struct alignas(sizeof(T) * WIDTH) Run { T values[WIDTH]; };

__global__ void apply_gate(const Run* up, const Run* gate, Run* d, long long pitch, unsigned runs) {
  const unsigned blocks_a_row = (runs + blockDim.x - 1) / blockDim.x;
  const long long row = blockIdx.x / blocks_a_row;
  const unsigned run = blockIdx.x % blocks_a_row * blockDim.x + threadIdx.x;
  tegula::arch::wait_for_prior_kernel();
  if (run >= runs) return;
  const Run x = gate[row * pitch + run];
  Run y = up[row * pitch + run];
  for (int i = 0; i < WIDTH; ++i) {
    y.values[i] = tegula::kernels::operation::ACTIVATION(Value(x.values[i])) * Value(y.values[i]);
  }
  d[row * runs + run] = y;
}
)";

int width_for(const Shape& shape) {
  const int widest = widest_load_bytes / size_of(shape.output);
  return shape.n % widest == 0 ? widest : 1;
}

}  // namespace

GateKernel::GateKernel(Device device, const Shape& shape)
    : width_(width_for(shape)),
      kernel_(Program(source, {fmt::format("TYPE={}", to_string(shape.output)),
                               fmt::format("WIDTH={}", width_),
                               fmt::format("ACTIVATION={}", to_string(shape.gate.value()))})
                  .kernel(device, "apply_gate")) {}

void GateKernel::launch(const void* up, const void* gate, int64_t pitch, const GemmArgs& args,
                        bool is_dependent) const {
  const int64_t runs = args.d.columns / width_;
  const int64_t blocks = args.d.batch * args.d.rows * detail::ceil_div(runs, threads);
  kernel_.launch({.grid = {static_cast<uint32_t>(blocks)},
                  .block = {threads},
                  .dependent = is_dependent,
                  .stream = args.stream},
                 up, gate, args.d.data, pitch / width_, static_cast<uint32_t>(runs));
}

}  // namespace tegula::tools
