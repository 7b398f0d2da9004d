// Runs the atom that `which` names on registers as the host has filled them, and reports its maps.
#include <tegula/device/fragment/wave_mma.hpp>

using namespace tegula;
using namespace tegula::fragment;

// Each list has A, B and D in turn. Element i of lane l is at 16 l + i of a matrix's 1024 places.
struct Operands {
  double* values;
  Coordinate* places;
};

template <class Part, class Map>
TEGULA_DEVICE Part load(const Operands& x, int matrix, Map map) {
  Part part;
  const int first = matrix * 1024 + arch::lane_index() * 16;
  for (int i = 0; auto& element : part.values) {
    x.places[first + i] = map(arch::lane_index(), i);
    element = x.values[first + i++];
  }
  return part;
}

template <class T, int Side = 16, class U = T>
TEGULA_DEVICE void run(const Operands& x) {
  using Atom = WaveMma<T, Side, wave_depth<T>(Side), U>;
  auto d = load<typename Atom::D>(x, 2, Atom::d_coordinate);
  Atom::multiply(d, load<typename Atom::A>(x, 0, Atom::a_coordinate),
                 load<typename Atom::B>(x, 1, Atom::b_coordinate));
  for (int i = 0; const auto sum : d.values) x.values[2048 + arch::lane_index() * 16 + i++] = sum;
}

// In the order of the test's lists.
TEGULA_KERNEL(arch::warp_size, 1) atoms(int which, Operands x) {
  if (which-- == 0) run<half_t>(x);
  if (which-- == 0) run<bfloat16_t>(x);
  if (which-- == 0) run<int8_t>(x);
#if TEGULA_CDNA != 0
  if (which-- == 0) run<half_t, 32>(x);
  if (which-- == 0) run<bfloat16_t, 32>(x);
  if (which-- == 0) run<float>(x);
  if (which-- == 0) run<double>(x);
#endif
#if TEGULA_CDNA == 3
  if (which-- == 0) run<float8_e4m3_fnuz_t>(x);
#elif TEGULA_CDNA == 4 || TEGULA_RDNA == 4
  if (which-- == 0) run<float8_e4m3_t>(x);
#endif
}

#ifdef TEGULA_EMULATED
TEGULA_KERNEL(arch::warp_size, 1) mistakes(int which) {
  Vector<float, 256 / arch::warp_size> d = {};
  const Vector<half_t, 16> differing = {static_cast<float>(arch::lane_index())};
  if (which == 0) arch::wave_mma<16, half_t, half_t>(d, differing, differing);
  if (which == 1) arch::load_matrices<false>(arch::shared_memory());
}
#endif
