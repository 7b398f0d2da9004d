// Each operator of an expert layer in training, in one call from Python. Its launches are those of
// _torch_mixture.py and _mixture_gradients.py, which ask for their kernels.
#include <algorithm>

#include "gate_epilogues.hpp"
#include "torch_layer.hpp"
#include "torch_shortcut.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

// The tensors of one call, which must be plain, have elements and be on the first one's device.
class Tensors {
 public:
  Tensors(const TorchShortcut& shortcut, nb::handle first)
      : shortcut_(shortcut), first_(shortcut.plain_view(first)), are_plain_(first_.has_value()) {}

  bool are_plain() const { return are_plain_; }

  const Array& first() const { return *first_; }

  // None gives a matrix without rows.
  ConstMatrix given(nb::handle tensor) {
    return tensor.is_none() ? ConstMatrix{} : add(shortcut_.view(tensor));
  }

  template <size_t Count>
  std::array<ConstMatrix, Count> given(const Handles<Count>& tensors) {
    std::array<ConstMatrix, Count> matrices;
    std::ranges::transform(tensors, matrices.begin(), [&](nb::handle x) { return given(x); });
    return matrices;
  }

  Matrix written(nb::handle tensor, bool is_wanted = true) {
    return is_wanted ? writable(add(shortcut_.exported(tensor))) : Matrix{};
  }

  ConstMatrix choices(nb::handle tensor) {
    const std::optional<Array> array = shortcut_.view(tensor);
    if (!admits(array) || array->rank() != 2 || !holds_choices(*array)) return refused();
    return choices_of(*array);
  }

  Groups groups(nb::handle offsets) {
    const ConstMatrix ends = given(offsets);
    are_plain_ &= ends.type == DataType::i32 && ends.rows == 1 && ends.column_stride <= 1;
    return {.offsets = static_cast<const int32_t*>(ends.data), .count = ends.columns};
  }

 private:
  ConstMatrix add(const std::optional<Array>& array) {
    if (!admits(array) || array->rank() > 3) return refused();
    const std::optional<DataType> type = array->type();
    return type ? stack_of(*array, *type) : refused();
  }

  bool admits(const std::optional<Array>& array) const {
    return are_plain_ && array && array->gpu() == first().gpu() && array->reach() > 0;
  }

  ConstMatrix refused() {
    are_plain_ = false;
    return {};
  }

  const TorchShortcut& shortcut_;
  std::optional<Array> first_;
  bool are_plain_;
};

// Each expert's grad.T @ a, which is written in the weight's own layout.
GemmArgs gradient_of_weight(const ConstMatrix& grad, const ConstMatrix& a, const Matrix& of_weight,
                            Groups groups, bool is_by_columns) {
  groups.axis = Groups::Axis::k;
  if (is_by_columns)
    return {.a = a.transposed(), .b = grad, .d = of_weight.transposed(), .groups = groups};
  return {.a = grad.transposed(), .b = a, .d = of_weight, .groups = groups};
}

bool unlocked(const auto& launch) {
  const nb::gil_scoped_release released;
  return launch();
}

}  // namespace

bool TorchShortcut::train_experts(nb::handle x, nb::handle chosen, const Handles<3>& others,
                                  const std::string& activation, const Handles<9>& outputs,
                                  bool waits) const {
  Tensors tensors(*this, x);
  const ConstMatrix input = tensors.given(x);
  const ConstMatrix choices = tensors.choices(chosen);
  const auto [weights, first, down] = tensors.given(others);
  std::array<Matrix, 9> written;
  std::ranges::transform(outputs, written.begin(), [&](auto y) { return tensors.written(y); });
  const auto& [y, rows, column, sums, hidden, offsets, places, sources, tokens] = written;
  if (!tensors.are_plain() || first.rows != sums.columns) return false;
  const nb::object scratch = new_empty(x, {rows.rows, y.columns});
  const Matrix results = tensors.written(scratch);
  if (!tensors.are_plain()) return false;

  const auto indices = [](const Matrix& matrix) { return static_cast<int32_t*>(matrix.data); };
  const Groups groups = {.offsets = indices(offsets), .count = offsets.columns};
  LayerLaunches launches(framework_, exchange_, x, tensors.first(), {}, waits);
  const nb::gil_scoped_release released;
  return launches.route({choices, groups.count, indices(offsets), indices(places), indices(sources),
                         indices(tokens)}) &&
         launches.sum({input, tokens, rows}) && launches.sum({weights, sources, column}) &&
         launches.multiply({.a = rows,
                            .b = half_of(first.transposed(), 1),
                            .d = hidden,
                            .epilogue = gating(activation, sums) * term_of(column),
                            .gate = half_of(first.transposed(), 0),
                            .groups = groups}) &&
         launches.multiply({.a = hidden, .b = down.transposed(), .d = results, .groups = groups}) &&
         launches.sum({results, places, y});
}

bool TorchShortcut::experts_through_down(nb::handle grad, const Handles<6>& others,
                                         nb::handle offsets, const std::string& activation,
                                         bool is_by_columns, const Handles<3>& outputs,
                                         bool waits) const {
  Tensors tensors(*this, grad);
  const ConstMatrix of_result = tensors.given(grad);
  const auto [sums, hidden, down, column, places, tokens] = tensors.given(others);
  const Groups groups = tensors.groups(offsets);
  const Matrix of_down = tensors.written(outputs[0], hidden.rows > 0);
  const Matrix of_sums = tensors.written(outputs[1], sums.rows > 0);
  const Matrix of_weights = tensors.written(outputs[2], sums.rows > 0);
  if (!tensors.are_plain()) return false;
  const std::array scratch = {new_empty(grad, {tokens.rows, of_result.columns}),
                              new_empty(outputs[2], {tokens.rows, 1})};
  const Matrix of_rows = tensors.written(scratch[0]);
  const Matrix of_column = tensors.written(scratch[1]);
  if (!tensors.are_plain()) return false;

  LayerLaunches launches(framework_, exchange_, grad, tensors.first(), {}, waits);
  const nb::gil_scoped_release released;
  if (!launches.sum({of_result, tokens, of_rows})) return false;
  if (hidden.rows > 0 &&
      !launches.multiply(gradient_of_weight(of_rows, hidden, of_down, groups, is_by_columns))) {
    return false;
  }
  if (sums.rows == 0) return true;
  using epilogue::acc;
  const GateDerivatives gate(activation, sums);
  return launches.multiply({.a = of_rows,
                            .b = down,
                            .d = writable(half_of(of_sums, 0)),
                            .epilogue = then(row_sum(acc * gate.active * gate.up, of_column),
                                             gate.of_both(acc * term_of(column), of_sums)),
                            .groups = groups}) &&
         launches.sum({of_column, places, of_weights});
}

nb::object TorchShortcut::experts_through_first(nb::handle grad, const Handles<3>& others,
                                                nb::handle offsets, bool is_by_columns,
                                                bool waits) const {
  Tensors tensors(*this, grad);
  const ConstMatrix of_sums = tensors.given(grad);
  const auto [rows, first, places] = tensors.given(others);
  const Groups groups = tensors.groups(offsets);
  if (!tensors.are_plain()) return nb::none();

  LayerLaunches launches(framework_, exchange_, grad, tensors.first(), {}, waits);
  std::array<nb::object, 2> made = {nb::none(), nb::none()};
  if (first.rows > 0) {
    // It is freed before the weight's gradient is allocated.
    const nb::object scratch = new_empty(grad, {of_sums.rows, first.columns});
    made[0] = new_empty(grad, {places.rows, first.columns});
    const Matrix of_rows = tensors.written(scratch);
    const Matrix of_x = tensors.written(made[0]);
    const GemmArgs to_rows = {.a = of_sums, .b = first, .d = of_rows, .groups = groups};
    const SumRowsArgs to_x = {of_rows, places, of_x};
    if (!tensors.are_plain() ||
        !unlocked([&] { return launches.multiply(to_rows) && launches.sum(to_x); })) {
      return nb::none();
    }
  }
  if (rows.rows > 0) {
    made[1] = is_by_columns
                  ? new_empty(grad, {groups.count, rows.columns, of_sums.columns}).attr("mT")
                  : new_empty(grad, {groups.count, of_sums.columns, rows.columns});
    const GemmArgs to_first =
        gradient_of_weight(of_sums, rows, tensors.written(made[1]), groups, is_by_columns);
    if (!tensors.are_plain() || !unlocked([&] { return launches.multiply(to_first); }))
      return nb::none();
  }
  return nb::make_tuple(made[0], made[1]);
}

}  // namespace tegula::python
