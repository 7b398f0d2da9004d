#include "tile/random_program.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace tegula::test {
namespace {

// Results are cut down by this, so that every sum is exact.
constexpr int modulus = 5;
constexpr int written = 2;

constexpr const char* prelude = R"(#include <tegula/tile.hpp>
using namespace tegula::tile;
constexpr int side = {0};
using Square = shape<side, side>;
TEGULA_DEVICE auto cut(const auto& x) {{ return element_cast<half_t>(element_cast<int>(x) % {1}); }}
TEGULA_DEVICE auto wide(const auto& x) {{ return element_cast<float>(x); }}
void program(tensor_span<const half_t, 2> m0, const half_t* raw, tensor_span<const int, 1> order,
             tensor_span<half_t, 2> m2) {{
const tensor_span m1(raw, m0.mapping());
const partition_view view0(m0, Square{{}});
const partition_view view1(m1, Square{{}});
const partition_view view2(m2, Square{{}});
const auto rows = partition_view(order, shape<side>{{}}).load(0);
)";

}  // namespace

RandomTileProgram::RandomTileProgram(unsigned seed)
    : random_(seed), side_(std::array{128, 64, 128, 32}[seed % 4]), order_(rows() + 4) {
  std::iota(order_.begin(), order_.end(), -2);
  std::ranges::shuffle(order_, random_);
  order_.resize(side_);
  source_ = fmt::format(prelude, side_, modulus);
  const Action statements = block(8, 0);
  const Action last = store();
  body_ = [=](State& state) {
    statements(state);
    last(state);
  };
  source_ += "}\n";
}

void RandomTileProgram::run(Memory& memory) const {
  State state = {memory, std::vector<Tile>(variables_)};
  body_(state);
}

RandomTileProgram::Tile RandomTileProgram::tile_of(
    const std::function<int(int, int)>& element) const {
  Tile tile(static_cast<size_t>(side_) * side_);
  for (int i = 0; i < side_ * side_; ++i) tile[i] = element(i / side_, i % side_);
  return tile;
}

int* RandomTileProgram::element(State& state, int matrix, int row, int column) const {
  if (row < 0 || row >= rows() || column < 0 || column >= columns()) return nullptr;
  return &state.memory.values[state.memory.starts[matrix] + row * pitch() + column];
}

RandomTileProgram::Expression RandomTileProgram::load() {
  const int matrix = below(3);
  const int kind = below(8);
  const int step = side_ / 2 + 1;
  int row = below(3);
  int column = below(6) / 5;
  std::string text = fmt::format("view{}.load_masked({}, {})", matrix, row, column);
  if (kind == 0) {
    text = fmt::format("strided_view(m{}, Square{{}}, strides{{{}, 8}}).load_masked({}, {})",
                       matrix, step, row, column);
  }
  row *= kind == 0 ? step : side_;
  column *= kind == 0 ? 8 : side_;
  if (kind == 1 || kind == 2) {
    row -= below(9);
    column = below(2) == 0 ? 8 * below(3) - 8 : below(9) - 4;
    text = kind == 1 ? fmt::format("view{}.load_at({}, {})", matrix, row, column)
                     : fmt::format(
                           "gather_scatter_view(m{}, Square{{}}, integral_constant<0>{{}})"
                           ".load_masked(rows, {})",
                           matrix, column);
  }
  return {text, [=, this](State& state) {
            return tile_of([&](int i, int j) {
              const int* found =
                  element(state, matrix, kind == 2 ? order_[i] : row + i, column + j);
              return found != nullptr ? *found : 0;
            });
          }};
}

RandomTileProgram::Expression RandomTileProgram::operand() {
  if (below(4) == 0) {
    const Expression x = operand();
    return {"transpose(" + x.text + ")", [=, this](State& state) {
              const Tile tile = x.value(state);
              return tile_of([&](int i, int j) { return tile[j * side_ + i]; });
            }};
  }
  if (visible_.empty() || below(4) == 0) return load();
  const int number = visible_[below(static_cast<int>(visible_.size()))];
  return {fmt::format("v{}", number), [=](State& state) { return state.variables[number]; }};
}

RandomTileProgram::Expression RandomTileProgram::product() {
  const Expression a = operand();
  const Expression b = operand();
  return {fmt::format("cut(matmul({}, {}))", a.text, b.text), [=, this](State& state) {
            const Tile x = a.value(state);
            const Tile y = b.value(state);
            return tile_of([&](int i, int j) {
              int sum = 0;
              for (int k = 0; k < side_; ++k) sum += x[i * side_ + k] * y[k * side_ + j];
              return sum % modulus;
            });
          }};
}

RandomTileProgram::Expression RandomTileProgram::operation() {
  constexpr std::array patterns = {
      "max({0}, {1})", "cut(sum<1>(wide({0})) + wide({1}))",
      "cut(partial_sum<0>(wide({0})) - wide({1}))",
      "cat<1>(extract({0}, shape<side, side / 2>{{}}, 0, 1), extract({1}, shape<side, side / "
      "2>{{}}, 0, 0))",
      "select(iota<tile<int, shape<side, 1>>>() < iota<tile<int, shape<side>>>(), {0}, {1})"};
  const int kind = below(patterns.size());
  const Expression a = operand();
  const Expression b = operand();
  return {fmt::format(fmt::runtime(patterns[kind]), a.text, b.text), [=, this](State& state) {
            const Tile x = a.value(state);
            const Tile y = b.value(state);
            return tile_of([&](int i, int j) {
              const int at = i * side_ + j;
              const int half = side_ / 2;
              int sum = 0;
              for (int k = 0; kind == 1 && k < side_; ++k) sum += x[i * side_ + k];
              for (int k = 0; kind == 2 && k <= i; ++k) sum += x[k * side_ + j];
              if (kind == 3) return j < half ? x[at + half] : y[at - half];
              if (kind == 4) return i < j ? x[at] : y[at];
              return kind == 0 ? std::max(x[at], y[at])
                               : (sum + (kind == 1 ? y[at] : -y[at])) % modulus;
            });
          }};
}

RandomTileProgram::Action RandomTileProgram::store() {
  const Expression x = below(2) == 0 ? product() : operand();
  const int kind = below(5);
  const int index = below(3);
  const int row = index * side_ - (kind == 0 ? below(9) : 0);
  const int column = kind < 2 ? std::array{0, 8, -8, 3}[below(4)] : 0;
  if (kind == 0) {
    source_ += fmt::format("view2.store_at({}, {}, {});\n", x.text, row, column);
  } else if (kind == 1) {
    source_ += fmt::format(
        "gather_scatter_view(m2, Square{{}}, integral_constant<0>{{}}).store_masked({}, rows, "
        "{});\n",
        x.text, column);
  } else {
    source_ += fmt::format("view2.store_masked({}, {}, 0);\n", x.text, index);
  }
  return [=, this](State& state) {
    const Tile tile = x.value(state);
    for (int i = 0; i < side_; ++i) {
      for (int j = 0; j < side_; ++j) {
        int* target = element(state, written, kind == 1 ? order_[i] : row + i, column + j);
        if (target != nullptr) *target = tile[i * side_ + j];
      }
    }
  };
}

RandomTileProgram::Action RandomTileProgram::statement(int depth) {
  const int kind = below(depth == 0 ? 12 : 9);
  if (kind < 3) return store();
  if (kind < 9) {
    const Expression x = kind < 6 ? load() : kind < 8 ? product() : operation();
    const bool assigns = !visible_.empty() && below(3) == 0;
    const int number = assigns ? visible_[below(static_cast<int>(visible_.size()))] : variables_++;
    const char* type = assigns ? "" : below(2) == 0 ? "auto " : "tile<half_t, Square> ";
    source_ += fmt::format("{}v{} = {};\n", type, number, x.text);
    if (!assigns) visible_.push_back(number);
    return [=](State& state) { state.variables[number] = x.value(state); };
  }
  // A loop, or a branch on a scalar from a tile or through a plain pointer.
  const Expression x = operand();
  const int place = below(rows()) * pitch();
  source_ += kind == 9    ? "for (const int i : irange(0, 1 + num_blocks().x)) {\n"
             : kind == 10 ? fmt::format("if (float(sum<0>(sum<1>(wide({})))) > 0) {{\n", x.text)
                          : fmt::format("if (raw[{}] > 0) {{\n", place);
  const size_t outside = visible_.size();
  const Action inner = block(3, depth + 1);
  visible_.resize(outside);
  source_ += "}\n";
  return [=](State& state) {
    const Tile tile = x.value(state);
    const int sign = kind == 10 ? std::reduce(tile.begin(), tile.end())
                                : state.memory.values[state.memory.starts[1] + place];
    for (int turns = kind == 9 ? 2 : sign > 0 ? 1 : 0; turns > 0; --turns) inner(state);
  };
}

RandomTileProgram::Action RandomTileProgram::block(int statements, int depth) {
  std::vector<Action> actions(statements);
  for (Action& action : actions) action = statement(depth);
  return [=](State& state) {
    for (const Action& action : actions) action(state);
  };
}

}  // namespace tegula::test
