// Warpgroup matrix instructions and register reallocation, which only sm_90a has.
#pragma once

#include <tegula/device/arch/sm80.hpp>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TEGULA_HAS_WGMMA 1
#endif

namespace tegula::arch {

// setmaxnreg: a warpgroup hands registers to the block's pool, or takes them from it.

template <int Registers>
TEGULA_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
TEGULA_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Before the first wgmma that follows any other access to its accumulators.
TEGULA_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TEGULA_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most `Pending` of this warp's committed groups are unfinished.
template <int Pending>
TEGULA_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Between the wgmma_wait that finishes `d` and its first use, which the compiler might else hoist.
template <int Count>
TEGULA_DEVICE void wgmma_collect(float (&d)[Count]) {
  // A range-for over 128 values is not always unrolled, which puts them on the stack.
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

template <int Count>
TEGULA_DEVICE void wgmma_collect(int32_t (&d)[Count]) {
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(d[i])::"memory");
}

// An asm statement has a fixed number of operands. So the one below binds 128 accumulators, and a
// PTX comment hides those that a narrower instruction lacks, which ptxas then never sees used.
template <bool Opens>
struct PtxComment {
  static constexpr char start[] = "";
  static constexpr char line[] = "";
};

template <>
struct PtxComment<true> {
  static constexpr char start[] = "/*";
  static constexpr char line[] = "//";
};

// clang-format off
#define TEGULA_FLOATS(i) "+f"(r[i]), "+f"(r[(i) + 1]), "+f"(r[(i) + 2]), "+f"(r[(i) + 3])
#define TEGULA_INTEGERS(i) "+r"(r[i]), "+r"(r[(i) + 1]), "+r"(r[(i) + 2]), "+r"(r[(i) + 3])
#define TEGULA_CUT(i) "C"(PtxComment<Count == (i) + 4>::start)
#define TEGULA_EIGHT(F, i) \
  F(i), F(i + 4), F(i + 8), F(i + 12), F(i + 16), F(i + 20), F(i + 24), F(i + 28)
#define TEGULA_ALL(F) \
  TEGULA_EIGHT(F, 0), TEGULA_EIGHT(F, 32), TEGULA_EIGHT(F, 64), TEGULA_EIGHT(F, 96)
#define TEGULA_ONE(TYPES, OPERANDS, DEPTH_AND_SUM, OPTIONS) \
      "wgmma.mma_async.sync.aligned.m64n%163" DEPTH_AND_SUM TYPES " {" \
      "%0,%1,%2,%3 %128 ,%4,%5,%6,%7 %129 ,%8,%9,%10,%11 %130 " \
      ",%12,%13,%14,%15 %131 ,%16,%17,%18,%19 %132 ,%20,%21,%22,%23 %133 " \
      ",%24,%25,%26,%27 %134 ,%28,%29,%30,%31 %135 ,%32,%33,%34,%35 %136 " \
      ",%36,%37,%38,%39 %137 ,%40,%41,%42,%43 %138 ,%44,%45,%46,%47 %139 " \
      ",%48,%49,%50,%51 %140 ,%52,%53,%54,%55 %141 ,%56,%57,%58,%59 %142 " \
      ",%60,%61,%62,%63 %143 ,%64,%65,%66,%67 %144 ,%68,%69,%70,%71 %145 " \
      ",%72,%73,%74,%75 %146 ,%76,%77,%78,%79 %147 ,%80,%81,%82,%83 %148 " \
      ",%84,%85,%86,%87 %149 ,%88,%89,%90,%91 %150 ,%92,%93,%94,%95 %151 " \
      ",%96,%97,%98,%99 %152 ,%100,%101,%102,%103 %153 ,%104,%105,%106,%107 %154 " \
      ",%108,%109,%110,%111 %155 ,%112,%113,%114,%115 %156 ,%116,%117,%118,%119 %157 " \
      ",%120,%121,%122,%123 %158 ,%124,%125,%126,%127 %159 " \
      "*/ }, " OPERANDS ", p" OPTIONS ";"
#define TEGULA_STEP(i) "l"(a[(i) % Steps].bits), "l"(b[(i) % Steps].bits)
#define TEGULA_NEXT(...) TEGULA_ONE(".%164.%174", __VA_ARGS__)
#define TEGULA_WGMMA(REGISTERS, ...) \
  asm volatile( \
      "{ .reg .pred p; setp.ne.u32 p, %162, 0;" TEGULA_NEXT("%160, %161", __VA_ARGS__) "\n" \
      "%173 setp.eq.u32 p, 0, 0;" TEGULA_NEXT("%167, %168", __VA_ARGS__) \
      TEGULA_NEXT("%169, %170", __VA_ARGS__) TEGULA_NEXT("%171, %172", __VA_ARGS__) "\n}" \
      : TEGULA_ALL(REGISTERS) \
      : TEGULA_ALL(TEGULA_CUT), TEGULA_STEP(0), "r"(static_cast<uint32_t>(accumulate)), \
        "n"(2 * Count), "C"(PtxType<detail::LeftOf<T>>::name), "n"(int{TransposeA}), \
        "n"(int{TransposeB}), TEGULA_STEP(1), TEGULA_STEP(2), TEGULA_STEP(3), \
        "C"(PtxComment<Steps == 1>::line), "C"(PtxType<detail::RightOf<T>>::name))

// One wgmma() or four in a row, which compile much faster as one statement than as four.
template <class T, bool TransposeA, bool TransposeB, class Sum, int Count, int Steps>
TEGULA_DEVICE void wgmmas(Sum (&d)[Count], const MatrixDescriptor (&a)[Steps],
                          const MatrixDescriptor (&b)[Steps], bool accumulate) {
  static_assert(Steps == 1 || Steps == 4);
  constexpr int bytes = sizeof(detail::conditional<detail::is_same<T, tf32>, float, T>);
  static_assert(Count % 4 == 0 && Count <= 128, "wgmma's width is a multiple of 8, up to 256.");
  static_assert(bytes == 2 || !(TransposeA || TransposeB), "wgmma transposes only 16-bit types.");
  Sum r[128] = {};
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) r[i] = d[i];
  if constexpr (bytes == 2) {
    TEGULA_WGMMA(TEGULA_FLOATS, "k16.f32", ", 1, 1, %165, %166");
  } else if constexpr (bytes == 4) {
    TEGULA_WGMMA(TEGULA_FLOATS, "k8.f32", ", 1, 1");
  } else if constexpr (detail::is_same<Sum, float>) {
    TEGULA_WGMMA(TEGULA_FLOATS, "k32.f32", ", 1, 1");
  } else {
    TEGULA_WGMMA(TEGULA_INTEGERS, "k32.s32", "");
  }
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) d[i] = r[i];
}

#define TEGULA_FROM_REGISTERS(...) \
  asm volatile( \
      "{ .reg .pred p; setp.ne.u32 p, %162, 0;" \
      TEGULA_ONE(".%164.%164", "{%160, %165, %166, %167}, %161", __VA_ARGS__) "}" \
      : TEGULA_ALL(TEGULA_FLOATS) \
      : TEGULA_ALL(TEGULA_CUT), "r"(a[0]), "l"(b.bits), "r"(static_cast<uint32_t>(accumulate)), \
        "n"(2 * Count), "C"(PtxType<T>::name), "r"(a[1]), "r"(a[2]), "r"(a[3]), \
        "n"(int{TransposeB}))

// wgmma() for tf32 or a 16-bit type, with A in registers, which lie as mma.sync's do in each warp's
// 16 rows. They may not change until the wait that finishes it.
template <class T = tf32, bool TransposeB = false, int Count>
TEGULA_DEVICE void wgmma_from_registers(float (&d)[Count], const Vector<uint32_t, 4>& a,
                                        MatrixDescriptor b, bool accumulate) {
  static_assert(Count % 4 == 0 && Count <= 128, "wgmma's width is a multiple of 8, up to 256.");
  float r[128] = {};
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) r[i] = d[i];
  if constexpr (detail::is_same<T, tf32>) {
    TEGULA_FROM_REGISTERS("k8.f32", ", 1, 1");
  } else {
    TEGULA_FROM_REGISTERS("k16.f32", ", 1, 1, %168");
  }
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) d[i] = r[i];
}

#define TEGULA_BLOCK(i) "r"(a[(i) % Steps][0]), "r"(a[(i) % Steps][1]), "r"(a[(i) % Steps][2]), \
  "r"(a[(i) % Steps][3]), "l"(b[(i) % Steps].bits)
#define TEGULA_ADD(OPERANDS) TEGULA_ONE(".%162.%162", OPERANDS, "k16.f32", ", 1, 1, %160")

// One or four of those in a row for a 16-bit type, which add to d.
template <class T, bool TransposeB, int Count, int Steps>
TEGULA_DEVICE void wgmmas_from_registers(float (&d)[Count], const Vector<uint32_t, 4> (&a)[Steps],
                                         const MatrixDescriptor (&b)[Steps]) {
  static_assert(Steps == 1 || Steps == 4);
  float r[128] = {};
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) r[i] = d[i];
  asm volatile(
      "{ .reg .pred p; setp.eq.u32 p, 0, 0;" TEGULA_ADD("{%164, %165, %166, %167}, %168") "\n"
      "%161" TEGULA_ADD("{%169, %170, %171, %172}, %173")
      TEGULA_ADD("{%174, %175, %176, %177}, %178") TEGULA_ADD("{%179, %180, %181, %182}, %183") "\n}"
      : TEGULA_ALL(TEGULA_FLOATS)
      : TEGULA_ALL(TEGULA_CUT), "n"(int{TransposeB}), "C"(PtxComment<Steps == 1>::line),
        "C"(PtxType<T>::name), "n"(2 * Count), TEGULA_BLOCK(0), TEGULA_BLOCK(1), TEGULA_BLOCK(2),
        TEGULA_BLOCK(3));
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) d[i] = r[i];
}

#undef TEGULA_ADD
#undef TEGULA_BLOCK
#undef TEGULA_FROM_REGISTERS
#undef TEGULA_NEXT
#undef TEGULA_WGMMA
#undef TEGULA_STEP
#undef TEGULA_ONE
#undef TEGULA_FLOATS
#undef TEGULA_INTEGERS
#undef TEGULA_CUT
#undef TEGULA_EIGHT
#undef TEGULA_ALL

// clang-format on

// Starts d = a * b + (accumulate ? d : 0) on a 64 x (2 * Count) tile, with 32 bytes of K. An
// operand is transposed when its M or N runs along the rows of shared memory, and not its K.
template <class T, bool TransposeA, bool TransposeB, class Sum, int Count>
TEGULA_DEVICE void wgmma(Sum (&d)[Count], MatrixDescriptor a, MatrixDescriptor b, bool accumulate) {
  wgmmas<T, TransposeA, TransposeB>(d, {a}, {b}, accumulate);
}

}  // namespace tegula::arch
