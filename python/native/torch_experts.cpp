// A whole expert layer with no gradient, in one call from Python.
#include "torch_layer.hpp"
#include "torch_shortcut.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

// Where the parts of a layer's one scratch tensor start, in elements.
struct Scratch {
  Scratch(int64_t choices, int64_t experts, int64_t width, int64_t depth, int element_bytes,
          bool has_sums)
      : hidden(padded(choices * width)),
        sums(hidden + padded(choices * depth)),
        indices(sums + (has_sums ? padded(2 * choices * depth) : 0)),
        spare(indices +
              padded((3 * choices + experts) * int64_t{sizeof(int32_t)} / element_bytes + 1)),
        size(spare + spare_bytes / element_bytes) {}

  // Enough for the products' lists of tiles, unless they are so long that the host has time.
  static constexpr int64_t spare_bytes = 16 << 10;

  static int64_t padded(int64_t count) {
    return detail::round_up(count, int64_t{alignment_that_counts});
  }

  int64_t hidden;  // after the rows, which are first the tokens and then the experts' results
  int64_t sums;
  int64_t indices;
  int64_t spare;
  int64_t size;
};

// Nothing unless the bias has a row for each of the experts, which are `array` seen as `matrices`.
std::optional<epilogue::Expression> plus_bias(const std::optional<Array>& bias, const Array& array,
                                              const ConstMatrix& matrices) {
  if (!bias || bias->shape() != Shape{matrices.batch, matrices.columns} ||
      bias->type() != array.type() || bias->gpu() != array.gpu())
    return std::nullopt;
  ConstMatrix rows = matrix_of(*bias, matrices.type, {}, bias->from_end(0));
  rows.batch = matrices.batch;
  rows.batch_stride = bias->from_end(1).stride;
  return epilogue::acc + term_of(rows);
}

struct Layer {
  ConstMatrix x;
  ConstMatrix choices;
  ConstMatrix weights;
  ConstMatrix first;
  ConstMatrix down;

  bool is_well_formed() const {
    return choices.rows == x.rows && weights.rows == x.rows && weights.columns == choices.columns &&
           first.rows == x.columns && first.columns == 2 * down.rows && down.batch == first.batch &&
           down.columns == x.columns;
  }
};

}  // namespace

nb::object TorchShortcut::mix_experts(nb::handle x, nb::handle choices, nb::handle weights,
                                      nb::handle first, nb::handle down, bool has_output_rows,
                                      const std::variant<std::string, ClampedGate>& gate,
                                      bool waits) const {
  if (is_watched()) return nb::none();
  const std::array given = {view(x), view(choices), view(weights), view(first), view(down)};
  constexpr std::array ranks = {2, 2, 2, 3, 3};
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i] || given[i]->rank() != ranks[i] || given[i]->gpu() != given[0]->gpu())
      return nb::none();
  }
  const std::optional<DataType> type = given[0]->type();
  const std::optional<DataType> weight_type = given[2]->type();
  const bool has_indices = holds_choices(*given[1]);
  if (!type || !weight_type || !has_indices || given[3]->type() != type || given[4]->type() != type)
    return nb::none();
  const auto weights_of = [&](const Array& array) {
    const ConstMatrix stack = stack_of(array, *type);
    return has_output_rows ? stack.transposed() : stack;
  };
  const Layer layer = {stack_of(*given[0], *type), choices_of(*given[1]),
                       stack_of(*given[2], *weight_type), weights_of(*given[3]),
                       weights_of(*given[4])};
  if (!layer.is_well_formed()) return nb::none();
  const auto* const clamped = std::get_if<ClampedGate>(&gate);
  std::array<std::optional<epilogue::Expression>, 2> with_bias;
  if (clamped != nullptr) {
    with_bias = {plus_bias(view(std::get<3>(*clamped)), *given[3], layer.first),
                 plus_bias(view(std::get<4>(*clamped)), *given[4], layer.down)};
    if (!with_bias[0] || !with_bias[1]) return nb::none();
  }

  const int64_t count = layer.choices.rows * layer.choices.columns;
  const int64_t experts = layer.down.batch;
  const int64_t width = layer.down.columns;
  const int64_t depth = layer.down.rows;
  const Scratch parts(count, experts, width, depth, size_of(*type), clamped != nullptr);
  const nb::object result = new_empty(x, {layer.x.rows, width});
  const nb::object scratch = new_empty(x, {parts.size});
  const std::optional<Array> out = exported(result);
  const std::optional<Array> memory = exported(scratch);
  if (!out || !memory) return nb::none();
  const auto at = [&](const void* start, int64_t elements) {
    return const_cast<std::byte*>(static_cast<const std::byte*>(start)) + elements * size_of(*type);
  };
  const Matrix rows = {at(memory->data(), 0), *type, count, width, width, 1};
  const Matrix hidden = {at(memory->data(), parts.hidden), *type, count, depth, depth, 1};
  auto* const places = reinterpret_cast<int32_t*>(at(memory->data(), parts.indices));
  int32_t* const tokens = places + 2 * count;
  const Groups groups = {.offsets = tokens + count, .count = experts};

  LayerLaunches launches(framework_, exchange_, result, *out, {}, waits);
  launches.lend({at(memory->data(), parts.spare), Scratch::spare_bytes});
  const auto multiply = [&](GemmArgs args) {
    args.groups = groups;
    return launches.multiply(std::move(args));
  };
  const auto to_hidden = [&] {
    if (clamped == nullptr) {
      const epilogue::Expression active(std::get<std::string>(gate), epilogue::gate_acc);
      return multiply({.a = rows,
                       .b = half_of(layer.first, 1),
                       .d = hidden,
                       .epilogue = active * epilogue::acc,
                       .gate = half_of(layer.first, 0)});
    }
    const Matrix sums = {at(memory->data(), parts.sums), *type, count, 2 * depth, 2 * depth, 1};
    if (!multiply({.a = rows, .b = layer.first, .d = sums, .epilogue = *with_bias[0]}))
      return false;
    launch_rows(std::get<0>(*clamped), launches.stream(), hidden, sums.data, std::get<1>(*clamped),
                std::get<2>(*clamped));
    return true;
  };
  const auto run = [&] {
    const nb::gil_scoped_release unlocked;
    return launches.route(
               {layer.choices, experts, tokens + count, places, places + count, tokens}) &&
           launches.sum({layer.x, row_major(tokens, count, 1), rows}) && to_hidden() &&
           multiply({.a = hidden,
                     .b = layer.down,
                     .d = rows,
                     .epilogue = with_bias[1].value_or(epilogue::acc)}) &&
           launches.sum({rows, row_major(places, layer.x.rows, layer.choices.columns),
                         writable(stack_of(*out, *type)), layer.weights});
  };
  return run() ? result : nb::none();
}

}  // namespace tegula::python
