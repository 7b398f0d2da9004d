// Each pass of a gated MLP in one call from Python. Its products are those of _torch_mlp.py and
// _mlp_gradients.py, which ask for their kernels.
#include <algorithm>

#include "gate_epilogues.hpp"
#include "torch_layer.hpp"
#include "torch_shortcut.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

// All dimensions but the last as rows, if one stride serves them.
std::optional<ConstMatrix> rows_of(const Array& array, DataType type) {
  Dimension rows;
  for (int i = 1; i < array.rank(); ++i) {
    const Dimension next = array.from_end(i);
    if (rows.extent == 1) rows.stride = next.stride;
    if (next.extent != 1 && next.stride != rows.extent * rows.stride) return std::nullopt;
    rows.extent *= next.extent;
  }
  return matrix_of(array, type, rows, array.from_end(0));
}

// The tensors of one pass, as matrices of the first one's type and device.
class Matrices {
 public:
  explicit Matrices(const TorchShortcut& shortcut) : shortcut_(shortcut) {}

  // Whether all so far are plain and alike, and none is empty.
  bool are_plain() const { return are_plain_; }

  const Array& first() const { return arrays_.front(); }

  // None gives a matrix without rows.
  ConstMatrix of(nb::handle tensor, bool may_have_any_rank = false) {
    return tensor.is_none() ? ConstMatrix{} : add(shortcut_.view(tensor), may_have_any_rank);
  }

  Matrix of_new(nb::handle tensor) {
    return tensor.is_none() ? Matrix{} : writable(add(shortcut_.exported(tensor), true));
  }

 private:
  ConstMatrix add(std::optional<Array> array, bool may_have_any_rank) {
    std::optional<ConstMatrix> matrix;
    if (array && array->rank() > 0 && (may_have_any_rank || array->rank() == 2)) {
      const Array& own = arrays_.emplace_back(std::move(*array));
      const std::optional<DataType> type = own.type();
      if (type && is_floating(own) && type == first().type() && own.gpu() == first().gpu())
        matrix = rows_of(own, *type);
    }
    are_plain_ = are_plain_ && matrix && matrix->rows > 0 && matrix->columns > 0;
    return matrix.value_or(ConstMatrix{});
  }

  static bool is_floating(const Array& array) {
    return array.element_bytes() > 1 && array.type() != DataType::i32;
  }

  const TorchShortcut& shortcut_;
  std::vector<Array> arrays_;
  bool are_plain_ = true;
};

}  // namespace

nb::object TorchShortcut::run_mlp(nb::handle x, nb::handle first, nb::handle up, nb::handle down,
                                  const std::string& activation, bool keeps_sums,
                                  const GemmOptions& options, bool waits) const {
  if (is_watched()) return nb::none();
  Matrices matrices(*this);
  const ConstMatrix input = matrices.of(x, true);
  const ConstMatrix firsts = matrices.of(first).transposed();
  const ConstMatrix gate = up.is_none() ? half_of(firsts, 0) : firsts;
  const ConstMatrix b = up.is_none() ? half_of(firsts, 1) : matrices.of(up).transposed();
  const ConstMatrix last = matrices.of(down).transposed();
  const int64_t depth = last.rows;
  if (!matrices.are_plain() || gate.rows != input.columns || b.rows != input.columns ||
      firsts.columns != (up.is_none() ? 2 : 1) * depth || b.columns != depth) {
    return nb::none();
  }

  Shape shape = matrices.first().shape();
  shape.back() = last.columns;
  const nb::object y = new_empty(x, shape);
  const nb::object hidden = new_empty(x, {input.rows, depth});
  const nb::object sums = keeps_sums ? new_empty(x, {input.rows, 2 * depth}) : nb::none();
  const Matrix result = matrices.of_new(y);
  const Matrix middle = matrices.of_new(hidden);
  const Matrix both = matrices.of_new(sums);
  if (!matrices.are_plain()) return nb::none();

  LayerLaunches launches(framework_, exchange_, x, matrices.first(), options, waits);
  const auto run = [&] {
    const nb::gil_scoped_release unlocked;
    return launches.multiply({.a = input,
                              .b = b,
                              .d = middle,
                              .epilogue = gating(activation, both),
                              .gate = gate}) &&
           launches.multiply({.a = middle, .b = last, .d = result});
  };
  if (!run()) return nb::none();
  return nb::make_tuple(y, sums, hidden);
}

nb::object TorchShortcut::differentiate_mlp(nb::handle grad, nb::handle x, nb::handle first,
                                            nb::handle up, nb::handle down, nb::handle sums,
                                            nb::handle hidden, const std::string& activation,
                                            int first_count, const GemmOptions& options,
                                            bool waits) const {
  if (is_watched()) return nb::none();
  Matrices matrices(*this);
  const ConstMatrix of_result = matrices.of(grad, true);
  const ConstMatrix input = matrices.of(x, true);
  const std::array weights = {matrices.of(first), matrices.of(up)};
  const ConstMatrix last = matrices.of(down);
  const ConstMatrix both = matrices.of(sums);
  const ConstMatrix middle = matrices.of(hidden);
  if (!matrices.are_plain()) return nb::none();

  const auto new_if = [&](bool is_wanted, int64_t rows, int64_t columns) {
    return is_wanted ? new_empty(grad, {rows, columns}) : nb::none();
  };
  Shape shape = matrices.first().shape();
  shape.back() = weights[0].columns;
  const int64_t first_rows = both.columns / first_count;
  const std::array made = {first.is_none() ? nb::none() : new_empty(grad, shape),
                           new_if(!x.is_none(), first_rows, input.columns),
                           new_if(!x.is_none() && first_count == 2, first_rows, input.columns),
                           new_if(!hidden.is_none(), last.rows, last.columns),
                           new_if(!x.is_none() || !first.is_none(), both.rows, both.columns)};
  std::array<Matrix, made.size()> written;
  std::ranges::transform(made, written.begin(), [&](nb::handle y) { return matrices.of_new(y); });
  if (!matrices.are_plain()) return nb::none();
  const Matrix& of_input = written[0];
  const Matrix& of_last = written[3];
  const Matrix& of_sums = written[4];

  LayerLaunches launches(framework_, exchange_, grad, matrices.first(), options, waits);
  const auto multiply = [&](const GemmArgs& args) {
    return args.d.data == nullptr || launches.multiply(args);
  };
  const auto run = [&] {
    const nb::gil_scoped_release unlocked;
    if (!multiply({.a = of_result.transposed(), .b = middle, .d = of_last})) return false;
    if (of_sums.data == nullptr) return true;
    const auto derivatives = GateDerivatives(activation, both).of_both(epilogue::acc, of_sums);
    bool has_run = multiply(
        {.a = of_result, .b = last, .d = writable(half_of(of_sums, 0)), .epilogue = derivatives});
    for (int i = 0; i < first_count; ++i) {
      const ConstMatrix part = first_count == 1 ? ConstMatrix(of_sums) : half_of(of_sums, i);
      GemmArgs to_input = {.a = part, .b = weights.at(i), .d = of_input};
      if (i > 0) {
        to_input.c = of_input;
        to_input.beta = 1;
      }
      has_run = has_run && multiply(to_input) &&
                multiply({.a = part.transposed(), .b = input, .d = written.at(1 + i)});
    }
    return has_run;
  };
  if (!run()) return nb::none();
  return nb::make_tuple(made[0], made[1], made[2], made[3]);
}

}  // namespace tegula::python
