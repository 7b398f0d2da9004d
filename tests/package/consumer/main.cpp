#include <iostream>
#include <vector>

#include <tegula/tegula.hpp>

int main() {
  const std::vector<tegula::half_t> ones(6, tegula::half_t(1.0F));
  std::vector<float> d(4);
  tegula::gemm({.a = tegula::row_major(ones.data(), 2, 3),
                .b = tegula::row_major(ones.data(), 3, 2),
                .d = tegula::row_major(d.data(), 2, 2)});
  std::cout << "product: " << d[0] << ' ' << d[3] << '\n';
  try {
    std::cout << tegula::Device("cuda:0").name() << '\n';
  } catch (const tegula::Error& error) {
    std::cout << error.what() << '\n';
  }
}
