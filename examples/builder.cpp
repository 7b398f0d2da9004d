// A product made from a struct of types and a struct of layouts. It runs on the GPU if there is
// one, and checks every element.
#include <iostream>
#include <vector>

#include <tegula/tegula.hpp>

struct Types {
  using ADataType = float;
  using BDataType = float;
  using CDataType = float;
  using AccDataType = float;
};

struct Layouts {
  using ALayout = tegula::RowMajor;
  using BLayout = tegula::ColMajor;
  using CLayout = tegula::RowMajor;
};

// Small integers, whose sums are exact.
std::vector<float> pattern(int size, int period) {
  std::vector<float> values(size);
  for (int i = 0; i < size; ++i) values[i] = static_cast<float>(i % period - 2);
  return values;
}

int main() try {
  constexpr int m = 1024;
  constexpr int n = 2048;
  constexpr int k = 64;
  const std::vector host_a = pattern(m * k, 7);
  const std::vector host_b = pattern(k * n, 5);

  const tegula::Device device = tegula::Device::preferred();
  const tegula::Buffer a(device, host_a);
  const tegula::Buffer b(device, host_b);
  const tegula::Buffer<float> c(device, size_t{m} * n);

  const tegula::GemmBuilder<Types, Layouts>::value gemm;
  std::cout << gemm.describe({.m = m, .n = n, .k = k});
  gemm.run({.m = m, .n = n, .k = k, .a = a.data(), .b = b.data(), .c = c.data()});

  const std::vector<float> result = c.read();
  int wrong = 0;
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += host_a[row * k + i] * host_b[column * k + i];
      if (result[row * n + column] != sum) ++wrong;
    }
  }
  std::cout << wrong << " of " << m * n << " elements are wrong on " << device.name() << '\n';
  return wrong == 0 ? 0 : 1;

} catch (const tegula::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
