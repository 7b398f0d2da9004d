// What a mixture of experts needs beside its grouped products. See docs/experts.md.
#pragma once

#include <tegula/gemm.hpp>

namespace tegula {

// A choice is one token's use of one expert, and has the number token * k + j.
struct RouteArgs {
  // Tokens x k of i32, with any strides. An expert outside 0 to experts - 1 is none.
  ConstMatrix choices;
  int64_t experts = 0;
  // These are written, and lie in the choices' memory. A group's rows are in the tokens' order.
  int32_t* offsets = nullptr;  // for each expert, the end of its rows, as Groups takes it
  int32_t* rows = nullptr;     // for each choice, its row, or -1
  int32_t* sources = nullptr;  // for each of tokens * k rows, its choice, or -1
  int32_t* tokens = nullptr;   // and its token, or -1
  StreamArgument stream = nullptr;
  std::optional<Device> device = {};
};

// Sorts the choices by expert, in one kernel that the host does not wait for.
void route(const RouteArgs& args);

// d[i] = sum over j of weights[i][j] * x[indices[i][j]], added in that order and rounded once.
struct SumRowsArgs {
  ConstMatrix x;        // R x N of f16, bf16, f32 or f64
  ConstMatrix indices;  // M x k of i32. One outside 0 to R - 1 adds nothing.
  Matrix d;             // M x N, of x's type
  // M x k, of a floating-point type. By default all are 1.
  ConstMatrix weights = {};
  StreamArgument stream = nullptr;
  std::optional<Device> device = {};
};

void sum_rows(const SumRowsArgs& args);

// As above, unless that would wait for the compiler: then they return false, and write nothing.
bool try_route(const RouteArgs& args);
bool try_sum_rows(const SumRowsArgs& args);

// Each compiles the kernel that such a call needs. The pointers may be null, as in describe().
void warm_route(const RouteArgs& args);
void warm_sum_rows(const SumRowsArgs& args);

}  // namespace tegula
