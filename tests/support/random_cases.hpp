// Draws products at random, in families that share one kernel. Compiling a kernel takes as long as
// checking hundreds of products.
#pragma once

#include <initializer_list>
#include <random>
#include <string>

#include "plan/planner.hpp"
#include "support/gemm_case.hpp"

namespace tegula::test {

// The same seed, number and kind of device give the same products.
class CaseFamily {
 public:
  CaseFamily(Device device, unsigned seed, unsigned number);

  GemmCase next();

 private:
  // What all its products have in common.
  void draw_types();
  void draw_features();
  std::string draw_epilogue(DataType output);

  // What differs between them.
  GemmCase draw();
  void draw_sizes(GemmCase& x);
  int draw_size(int largest);
  void draw_offsets(GemmCase& x);
  void vary(Placement& placement, bool is_input);

  // Whether the family's kernel can run it, and if so sets its configuration.
  bool configure(GemmCase& x);

  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  bool chance(int one_in) { return below(one_in) == 0; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  Device device_;
  std::mt19937 random_;
  GemmCase common_;
  bool has_whole_vectors_ = false;  // in a row of D, so that TMA may store it
  bool multiplies_ = true;
  plan::Config kernel_;
  std::string source_;
  GemmCase last_;
};

}  // namespace tegula::test
