// The forward pass of a head and its loss in bf16, in one call from Python. Its launches are those
// of _loss_operator.py and _loss_kernels.py, which ask for their kernels.
#include "torch_layer.hpp"
#include "torch_shortcut.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;

// As an Array has it. The stride of a side of 1 might choose another kernel than the steps do.
Matrix without_idle_strides(Matrix matrix) {
  if (matrix.rows == 1) matrix.row_stride = 0;
  if (matrix.columns == 1) matrix.column_stride = 0;
  return matrix;
}

// These have a row for each token. `of_x` has none if it is not wanted.
struct Tokens {
  Matrix x;
  Matrix labels;  // as pairs of i32
  Matrix factors;
  Matrix losses;
  Matrix scales;
  Matrix of_x;

  Tokens part(int64_t first, int64_t count) const {
    Tokens part = *this;
    for (Matrix* y :
         {&part.x, &part.labels, &part.factors, &part.losses, &part.scales, &part.of_x}) {
      if (y->rows == 0) continue;
      y->data = static_cast<std::byte*>(y->data) + first * y->row_stride * size_of(y->type);
      y->rows = count;
      *y = without_idle_strides(*y);
    }
    return part;
  }
};

// What a run of tokens needs for itself, in one allocation. With no `start`, it only finds the
// size.
class Scratch {
  std::byte* start_;
  int64_t tokens_;
  int64_t bytes_ = 0;

  Matrix take(DataType type, int64_t columns, int64_t grain = 1) {
    const int64_t pitch = detail::round_up(columns, grain);
    void* const data = start_ == nullptr ? nullptr : start_ + bytes_;
    bytes_ += detail::round_up(tokens_ * pitch * size_of(type), int64_t{alignment_that_counts});
    return without_idle_strides({data, type, tokens_, columns, pitch, 1});
  }

 public:
  Scratch(void* start, int64_t tokens, const ConstMatrix& weight)
      : start_(static_cast<std::byte*>(start)),
        tokens_(tokens),
        shares(take(weight.type, weight.rows, 64)),
        scaled(take(weight.type, weight.columns)) {}

  int64_t bytes() const { return bytes_; }

  const Matrix shares;
  const Matrix scaled;
  const Matrix own = take(DataType::f32, 1);
  const Matrix largest = take(DataType::f32, 1);
  const Matrix spare = take(DataType::f32, 1);
  const Matrix totals = take(DataType::f32, 1);
  void* const redone = take(DataType::i32, 1).data;
};

bool run_softmax(LayerLaunches& launches, const LossKernels& kernels, const Tokens& tokens,
                 const ConstMatrix& weight, const Scratch& own) {
  const auto& [label_logits, check_range, weigh_tokens] = kernels;
  const auto to_shares = [&](const Matrix& shift, const Matrix& largest, bool is_again) {
    GemmArgs args = {.a = tokens.x, .b = weight.transposed(), .d = own.shares};
    args.epilogue = row_sum(exp(row_max(epilogue::acc, largest) - term_of(shift)), own.totals);
    if (is_again) args.groups = {.offsets = static_cast<const int32_t*>(own.redone), .count = 1};
    return launches.multiply(std::move(args));
  };
  const Stream stream = launches.stream();
  launch_rows(label_logits, stream, tokens.x, weight.data, tokens.labels.data, tokens.factors.data,
              own.own.data, own.redone, weight.rows);
  if (!to_shares(own.own, own.largest, false)) return false;
  launch_rows(check_range, stream, own.own, own.largest.data, tokens.factors.data, own.redone);
  if (!to_shares(own.own, own.largest, true) || !to_shares(own.largest, own.spare, true))
    return false;
  launch_rows(weigh_tokens, stream, tokens.x, tokens.labels.data, tokens.factors.data, own.own.data,
              own.largest.data, own.totals.data, own.redone, tokens.losses.data, tokens.scales.data,
              own.shares.data, own.scaled.data, own.shares.row_stride, weight.rows);
  return true;
}

}  // namespace

bool TorchShortcut::run_loss(nb::handle weight, const Handles<7>& tensors, int64_t step,
                             const LossKernels& kernels, bool waits) const {
  const std::optional<Array> of_words = plain_view(weight);
  if (!of_words) return false;
  std::array<Matrix, 7> matrices;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::optional<Array> array = view(tensors[i]);
    if (!array && nb::len(tensors[i]) > 0) return false;
    if (!array || array->rank() != 2) continue;
    const DataType type = array->type().value_or(DataType::i32);
    const int64_t columns = array->from_end(0).extent * array->element_bytes() / size_of(type);
    matrices[i] = without_idle_strides(
        {const_cast<void*>(array->data()), type, array->from_end(1).extent, columns, columns, 1});
  }
  const auto& [x, labels, factors, losses, scales, of_x, of_weight] = matrices;
  const Tokens all = {x, labels, factors, losses, scales, of_x};
  const ConstMatrix head = stack_of(*of_words, x.type);
  const int64_t bytes = Scratch(nullptr, std::min(step, x.rows), head).bytes();
  const nb::object scratch = new_empty(weight, {bytes / size_of(x.type)});
  const std::optional<Array> memory = exported(scratch);
  if (!memory) return false;

  LayerLaunches launches(framework_, exchange_, weight, *of_words, {}, waits);
  const nb::gil_scoped_release unlocked;
  for (int64_t first = 0; first < all.x.rows; first += step) {
    const Tokens tokens = all.part(first, std::min(step, all.x.rows - first));
    const Scratch own(const_cast<void*>(memory->data()), tokens.x.rows, head);
    const GemmArgs to_x = {.a = own.shares, .b = head, .d = tokens.of_x};
    const GemmArgs to_weight = {.a = own.shares.transposed(),
                                .b = own.scaled,
                                .d = matrices.back(),
                                .c = matrices.back(),
                                .beta = first > 0 ? 1.0 : 0.0};
    if (!run_softmax(launches, kernels, tokens, head, own)) return false;
    for (const GemmArgs* args : {&to_x, &to_weight}) {
      if (args->d.rows > 0 && !launches.multiply(*args)) return false;
    }
  }
  return true;
}

}  // namespace tegula::python
