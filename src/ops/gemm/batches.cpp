#include <tegula/batches.hpp>

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "ops/gemm/placement.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/overlap.hpp"

namespace tegula {
namespace {

using ops::Term;

// What a tensor's rows have to do with D's.
enum class Rows { unrelated, optional, same };

struct Tensor {
  const char* name;
  ConstMatrix& matrix;
  Rows rows;
  bool is_output;
  size_t position;  // in strides_of()
  Term* term = nullptr;
};

constexpr size_t first_of_epilogue = 8;
using Strides = std::array<int64_t, first_of_epilogue + BatchDimension{}.epilogue.size()>;

Strides strides_of(const BatchDimension& x) {
  Strides strides = {x.a, x.b, x.d, x.c, x.gate, x.scale_a, x.scale_b, x.scale_gate};
  std::ranges::copy(x.epilogue, strides.begin() + first_of_epilogue);
  return strides;
}

// Visits those that the product has, and lets `visit` change them.
template <class Visit>
void for_each(GemmArgs& args, Visit visit) {
  ConstMatrix d = args.d;
  for (const Tensor& tensor :
       {Tensor{"a", args.a, Rows::same, false, 0}, Tensor{"b", args.b, Rows::unrelated, false, 1},
        Tensor{"d", d, Rows::same, true, 2}, Tensor{"c", args.c, Rows::same, false, 3},
        Tensor{"gate", args.gate, Rows::unrelated, false, 4},
        Tensor{"scale_a", args.scale_a, Rows::optional, false, 5},
        Tensor{"scale_b", args.scale_b, Rows::unrelated, false, 6},
        Tensor{"scale_gate", args.scale_gate, Rows::unrelated, false, 7}}) {
    if (tensor.position < 3 || !ops::is_absent(tensor.matrix)) visit(tensor);
  }
  args.d = ops::writable(d);
  size_t position = first_of_epilogue;
  for (ops::Step& step : args.epilogue.steps()) {
    if (!ops::has_tensor(step)) continue;
    const bool is_output = writes_tensor(step.term);
    const bool is_of_columns = is_total(step.term) && !is_of_rows(step.term);
    const Rows rows = is_of_columns ? Rows::unrelated : is_output ? Rows::same : Rows::optional;
    visit(Tensor{facts_of(step.term).name, step.tensor, rows, is_output, position++, &step.term});
  }
}

// gemm() sees only one call's part of each tensor.
void check_overlap(GemmArgs& args, std::span<const BatchDimension> dimensions) {
  struct Whole {
    const char* name;
    bool is_output;
    ConstMatrix matrix;
    std::vector<ops::Region::Axis> axes = {};

    ops::Region region() const { return {matrix.data, size_of(matrix.type), axes}; }
  };

  std::vector<Whole> all;
  for_each(args, [&](const Tensor& tensor) {
    const ConstMatrix matrix = ops::storage_of(tensor.matrix);
    if (ops::is_empty(matrix) || reinterpret_cast<uintptr_t>(matrix.data) < ops::first_real_address)
      return;
    Whole& whole = all.emplace_back(Whole{tensor.name, tensor.is_output, matrix});
    whole.axes = {{matrix.columns, matrix.column_stride}, {matrix.rows, matrix.row_stride}};
    for (const BatchDimension& dimension : dimensions)
      whole.axes.push_back({dimension.extent, strides_of(dimension)[tensor.position]});
    std::erase_if(whole.axes, [](const ops::Region::Axis& axis) { return axis.extent == 1; });
  });
  for (const Whole& output : all) {
    if (!output.is_output) continue;
    for (const Whole& other : all) {
      const bool is_in_place = std::string_view(output.name) == "d" &&
                               std::string_view(other.name) == "c" &&
                               output.matrix.data == other.matrix.data && output.axes == other.axes;
      const bool overlaps = &other == &output ? overlaps_itself(output.region())
                                              : overlap(output.region(), other.region());
      if (!overlaps || is_in_place) continue;
      fail(ErrorCode::invalid_argument,
           "gemm: {} overlaps {}.\n  Give it memory of its own; d may only be exactly c.",
           output.name, &other == &output ? "itself" : other.name);
    }
  }
}

// Matrices that share their B, as a layer's inputs do, are one taller matrix if their strides
// allow.
bool stack_into_rows(GemmArgs& args, const BatchDimension& dimension) {
  const int64_t rows = args.d.rows;
  const Strides strides = strides_of(dimension);
  const auto is_shared = [&](const Tensor& tensor) {
    return strides[tensor.position] == 0 && !tensor.is_output &&
           (tensor.rows == Rows::unrelated ||
            (tensor.rows == Rows::optional && tensor.matrix.rows == 1));
  };
  bool stacks = rows > 0 && dimension.extent <= ops::max_extent / rows && !args.a_rows;
  for_each(args, [&](const Tensor& tensor) {
    stacks &= is_shared(tensor) ||
              (tensor.rows != Rows::unrelated && tensor.matrix.rows == rows &&
               (rows == 1 || strides[tensor.position] == rows * tensor.matrix.row_stride));
  });
  if (!stacks) return false;
  for_each(args, [&](const Tensor& tensor) {
    if (is_shared(tensor)) return;
    if (rows == 1) tensor.matrix.row_stride = strides[tensor.position];
    tensor.matrix.rows *= dimension.extent;
    if (tensor.term != nullptr && !tensor.is_output && rows == 1)
      *tensor.term = tensor.matrix.columns == 1 && *tensor.term != Term::per_column ? Term::per_row
                                                                                    : Term::matrix;
  });
  return true;
}

bool continues(const BatchDimension& outer, const BatchDimension& inner) {
  return std::ranges::equal(strides_of(outer), strides_of(inner),
                            [&](int64_t far, int64_t near) { return far == near * inner.extent; });
}

}  // namespace

GemmCalls::GemmCalls(GemmArgs first, std::span<const BatchDimension> dimensions)
    : first_(std::move(first)) {
  if (dimensions.empty()) return;
  double calls = 1;
  for (const BatchDimension& dimension : dimensions)
    calls *= dimension.extent < 0 ? NAN : static_cast<double>(dimension.extent);
  bool is_batched = first_.groups.has_value();
  for_each(first_, [&](const Tensor& tensor) { is_batched |= tensor.matrix.batch != 1; });
  if (is_batched || !(calls < 0x1p62)) {
    fail(ErrorCode::invalid_argument,
         "gemm: batch dimensions need extents that multiply to between 0 and 2^62, and a first "
         "product with neither a batch nor groups.");
  }

  // The totals of no elements are still stored.
  const bool has_totals =
      std::ranges::any_of(first_.epilogue.steps(), kernels::is_total, &ops::Step::term);
  if (calls == 0 || (ops::is_empty(first_.d) && !has_totals)) {
    for_each(first_, [](const Tensor& tensor) { tensor.matrix.batch = 0; });
    return;
  }
  std::vector<BatchDimension> merged;
  for (const BatchDimension& next : dimensions) {
    if (next.extent == 1 || stack_into_rows(first_, next)) continue;
    if (!merged.empty() && continues(next, merged.back())) {
      merged.back().extent *= next.extent;
    } else {
      merged.push_back(next);
    }
  }
  if (merged.empty()) return;
  if (merged.size() > 1) check_overlap(first_, merged);

  // The longest goes to the kernel, which leaves the fewest launches.
  const auto longest = std::ranges::max_element(merged, {}, &BatchDimension::extent);
  const Strides strides = strides_of(*longest);
  for_each(first_, [&](const Tensor& tensor) {
    tensor.matrix = tensor.matrix.batched(longest->extent, strides[tensor.position]);
  });
  merged.erase(longest);
  looped_ = std::move(merged);
}

int64_t GemmCalls::size() const {
  int64_t count = 1;
  for (const BatchDimension& dimension : looped_) count *= dimension.extent;
  return count;
}

GemmArgs GemmCalls::operator[](int64_t index) const {
  GemmArgs args = first_;
  for (const BatchDimension& dimension : looped_) {
    const Strides strides = strides_of(dimension);
    for_each(args, [&](const Tensor& tensor) {
      const auto start = reinterpret_cast<uintptr_t>(tensor.matrix.data);
      uintptr_t address =
          start + index % dimension.extent * strides[tensor.position] * size_of(tensor.matrix.type);
      if (start < ops::first_real_address) address %= ops::first_real_address;
      tensor.matrix.data = reinterpret_cast<const void*>(address);
    });
    index /= dimension.extent;
  }
  return args;
}

}  // namespace tegula
