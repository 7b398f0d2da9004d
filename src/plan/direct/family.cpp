#include "plan/direct/family.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan::direct {
namespace {

using kernels::DirectShape;

// With more, the matrix is read so often that sharing it through shared memory pays.
constexpr int most_proposed_vectors = 2 * DirectShape::most_vectors;
constexpr int most_loads = 16;  // of the matrix, that a thread has in flight
constexpr int most_width = 8;   // each element of a load takes a register once it is widened
constexpr int most_registers = 128;
constexpr int sector_bytes = 32;
// The kernel that adds up streamed tiles takes four columns at a time.
constexpr int column_grain = 4;

// A wide load must lie wholly inside or outside the matrix.
int width_of(const Sides& sides, const Problem& problem) {
  const bool is_k_major = major_of(sides.matrix) == Major::k;
  const int width = std::min(vector_bytes / size_of(problem.input()), most_width);
  return sides.matrix.aligned && (is_k_major ? problem.k : sides.lines) % width == 0 ? width : 1;
}

Config config_of(const Problem& problem, int slices, int strips, int turns) {
  const Sides sides(problem);
  Config config = {.options = Options{slices}, .stages = 2};
  const DirectShape shape = shape_of(config, problem);
  const int lines = strips * shape.across() * shape.load_lines();
  config.tile_m = sides.matrix_is_a ? lines : shape.vectors;
  config.tile_n = sides.matrix_is_a ? column_grain : lines;
  config.tile_k = turns * slices * shape.load_depth();
  return config;
}

// Whether most threads have work, and neighbours read whole sectors together.
bool suits(const DirectShape& shape, const Problem& problem) {
  const Sides sides(problem);
  const int element = size_of(problem.input());
  const int contiguous = shape.is_k_major() ? problem.k : sides.lines;
  const int run = (shape.is_k_major() ? shape.slices : shape.across()) * shape.width;
  const bool fills_lines = shape.lines() / 2 < sides.lines || shape.across() * shape.strips() == 1;
  const bool fills_depth = shape.tile.k / 2 < problem.k;
  if (std::max(shape.lines(), shape.tile.k) > largest_number) return false;
  return fills_lines && fills_depth && (run * element >= sector_bytes || 4 * run >= contiguous);
}

}  // namespace

const Family& Options::family() {
  static const auto& family = *new DirectFamily;
  return family;
}

Sides::Sides(const Problem& problem)
    : matrix_is_a(problem.m >= problem.n),
      matrix(matrix_is_a ? problem.a : problem.b),
      vectors(matrix_is_a ? problem.b : problem.a),
      lines(std::max(problem.m, problem.n)),
      vector_count(std::min(problem.m, problem.n)) {}

DirectShape shape_of(const Config& config, const Problem& problem) {
  const Sides sides(problem);
  const int width = width_of(sides, problem);
  const auto is_along_k = [](const Operand& operand) { return operand.order == Order::k_major; };
  return {.tile = tile_of(config, problem),
          .matrix_is_a = sides.matrix_is_a,
          .vectors = std::min(sides.vector_count, DirectShape::most_vectors),
          .slices = std::get<Options>(config.options).slices,
          .width = width,
          .has_wide_vectors = width > 1 && is_along_k(sides.matrix) && is_along_k(sides.vectors) &&
                              sides.vectors.aligned};
}

std::vector<Word> DirectFamily::words(Config& config) const {
  return words_of(config, {{"slices", &std::get<Options>(config.options).slices}});
}

// For each grid of threads, the deepest step that two to four blocks have registers for.
void DirectFamily::propose(Menu& menu) const {
  const Problem& problem = menu.problem;
  if (Sides(problem).vector_count > most_proposed_vectors) return;
  for (int slices = 1; slices <= DirectShape::threads; slices *= 2) {
    for (const int strips : {1, 2, 4}) {
      for (int turns = most_loads / strips; turns > 0; turns /= 2) {
        Config config = config_of(problem, slices, strips, turns);
        const DirectShape shape = shape_of(config, problem);
        if (!suits(shape, problem) || shape.blocks_per_sm() < (turns > 1 ? 3 : 2)) continue;
        config.blocks_per_sm = menu.blocks_with(shape.shared_bytes(), shape.blocks_per_sm());
        if (menu.wants(config)) menu.add_schedules(config);
        break;
      }
    }
  }
}

const char* DirectFamily::objection(const Problem& problem,
                                    const DeviceDescription& /*device*/) const {
  const bool is_plain = !problem.gated && problem.grouping == kernels::Grouping::none &&
                        !problem.scales_change_along_k() && !problem.gathers_a;
  if (!is_plain) return "the direct kernel has no gate, groups, gathered rows or scales along K";
  if (problem.k == 0 || problem.packing() || problem.mixes_types())
    return "the direct kernel multiplies operands of one type, which are not empty";
  return problem.fixed_split > 0 ? "the direct kernel's order of sums depends on M" : nullptr;
}

const char* DirectFamily::objection(const Config& config, const Problem& problem,
                                    const DeviceDescription& /*device*/) const {
  if (config.cluster.size() > 1 || config.repack || config.stages != 2)
    return "the direct kernel has 2 stages, and no clusters or repack";
  const DirectShape shape = shape_of(config, problem);
  if (!is_power_of_two(shape.slices, 1, DirectShape::threads))
    return "slices is a power of two, up to 256";
  if (!is_power_of_two(shape.strips(), 1, most_loads) ||
      !is_power_of_two(shape.turns(), 1, most_loads))
    return "a direct tile gives each thread 1, 2, 4, 8 or 16 loads each way";
  const Config whole = config_of(problem, shape.slices, shape.strips(), shape.turns());
  if (whole.tile_m != config.tile_m || whole.tile_n != config.tile_n ||
      whole.tile_k != config.tile_k)
    return "a direct tile is whole loads of the matrix, by up to 4 vectors";
  if (config.stream > 1 && config.tile_n % column_grain != 0)
    return "a streamed tile's width is a multiple of 4";
  if (shape.registers() > most_registers || config.blocks_per_sm > shape.blocks_per_sm())
    return "the registers allow fewer loads or blocks";
  return nullptr;
}

Resources DirectFamily::resources(const Config& config, const Problem& problem,
                                  const DeviceDescription& /*device*/) const {
  return {.threads = DirectShape::threads,
          .shared_bytes = shape_of(config, problem).shared_bytes(),
          .row_grain = config.tile_m,
          .prefers_cache = true,
          .is_persistent = false};
}

std::string DirectFamily::pipeline(const Config& config, const Problem& problem,
                                   const DeviceDescription& /*device*/) const {
  const DirectShape shape = shape_of(config, problem);
  return fmt::format(
      "{} loads of {}, {} in flight for each thread -> registers -> multiply-adds{} -> ordinary "
      "stores",
      shape.width > 1 ? fmt::format("{}-byte", shape.width * size_of(problem.input())) : "element",
      shape.matrix_is_a ? "A" : "B", shape.strips() * shape.turns(),
      shape.slices > 1 ? fmt::format(", in {} slices of K", shape.slices) : "");
}

}  // namespace tegula::plan::direct
