// Draws a program on square tiles of small integers, and knows what it must do to memory.
#pragma once

#include <array>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace tegula::test {

// The function `program(in, raw, order, out)` has a const span, a pointer to const, a span of row
// numbers, and a written span. Each of the three matrices has rows() x columns() halves, and
// its rows are pitch() apart.
class RandomTileProgram {
 public:
  // Where the matrices start in one piece of memory. They may overlap.
  struct Memory {
    std::vector<int> values;
    std::array<int, 3> starts;
  };

  explicit RandomTileProgram(unsigned seed);

  const std::string& source() const { return source_; }

  int rows() const { return 2 * side_ + 3; }

  int columns() const { return side_ + 8; }

  int pitch() const { return side_ + 16; }

  const std::vector<int>& order() const { return order_; }

  void run(Memory& memory) const;

 private:
  using Tile = std::vector<int>;

  struct State {
    Memory& memory;
    std::vector<Tile> variables;
  };

  struct Expression {
    std::string text;
    std::function<Tile(State&)> value;
  };

  using Action = std::function<void(State&)>;

  int below(int limit) { return static_cast<int>(random_() % limit); }

  Tile tile_of(const std::function<int(int, int)>& element) const;
  int* element(State& state, int matrix, int row, int column) const;

  Expression load();
  Expression operand();
  Expression product();
  Expression operation();
  Action store();
  Action statement(int depth);
  Action block(int statements, int depth);

  std::mt19937 random_;
  int side_;
  std::vector<int> order_;
  std::string source_;
  std::vector<int> visible_;  // the variables in scope
  int variables_ = 0;
  Action body_;
};

}  // namespace tegula::test
