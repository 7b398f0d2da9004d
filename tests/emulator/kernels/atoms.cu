// Runs the atom that `which` names, and reports its maps.
#include <tegula/device/fragment/fma.hpp>

using namespace tegula;
using namespace tegula::fragment;

// The matrices are 32 x 32 and row-major. Element i of lane l has its place at 32 i + l.
struct Operands {
  const double* a;
  const double* b;
  double* d;
  Coordinate* places;
};

template <class Part, class T, class Map>
TEGULA_DEVICE Part load(const double* matrix, Coordinate* places, Map map) {
  constexpr int count = sizeof(Part) / sizeof(T);
  Vector<T, count> elements;
  for (int i = 0; i < count; ++i) {
    const Coordinate at = places[i * 32 + arch::lane_index()] = map(arch::lane_index(), i);
    elements[i] = static_cast<T>(matrix[at.row * 32 + at.column]);
  }
  return detail::bit_cast<Part>(elements);
}

template <class Atom, class T, class U = T>
TEGULA_DEVICE void run(const Operands& x) {
  using Sum = SumOf<T>;
  const auto a = load<typename Atom::A, T>(x.a, x.places, Atom::a_coordinate);
  const auto b = load<typename Atom::B, U>(x.b, x.places + 512, Atom::b_coordinate);
  auto d = load<typename Atom::D, Sum>(x.d, x.places + 1024, Atom::d_coordinate);
  Atom::multiply(d, a, b);
  for (int i = 0; i < Atom::m / 4; ++i) {
    const Coordinate at = Atom::d_coordinate(arch::lane_index(), i);
    x.d[at.row * 32 + at.column] = d[i];
  }
}

using e4m3 = float8_e4m3_t;
using e5m2 = float8_e5m2_t;

TEGULA_KERNEL(32, 1) atoms(int which, Operands x) {
  if (which-- == 0) run<MmaSync<half_t>, half_t>(x);
  if (which-- == 0) run<MmaSync<bfloat16_t>, bfloat16_t>(x);
  if (which-- == 0) run<MmaSync<tf32>, float>(x);
  if (which-- == 0) run<MmaSync<double>, double>(x);
  if (which-- == 0) run<MmaSync<double, 8, 4>, double>(x);
  if (which-- == 0) run<MmaSync<int8_t>, int8_t>(x);
  if (which-- == 0) run<MmaSync<uint8_t, 16, 32, int8_t>, uint8_t, int8_t>(x);
  if (which-- == 0) run<MmaSync<e4m3>, e4m3>(x);
  if (which-- == 0) run<MmaSync<e5m2, 16, 32, e4m3>, e5m2, e4m3>(x);
  if (which-- == 0) run<MmaSync<half_t, 8, 16>, half_t>(x);
  if (which-- == 0) run<MmaSync<int8_t, 16, 16>, int8_t>(x);
  if (which-- == 0) run<MmaSync<e5m2, 8, 16>, e5m2>(x);
  if (which-- == 0) run<ShuffledFma<16>, float>(x);
  if (which-- == 0) run<Fma<float, 4>, float>(x);
  if (which-- == 0) run<Fma<double>, double>(x);
}

TEGULA_KERNEL(32, 1) round_each(float* values) {
  values[arch::thread_index()] = arch::round_to_tf32(values[arch::thread_index()]);
}
