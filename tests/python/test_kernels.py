"""Users' own kernels, compiled and launched from Python."""

import ctypes
import struct
from pathlib import Path

import numpy as np
import pytest
import tegula
from cases import framework, integers
from numpy.testing import assert_array_equal

EXAMPLES = Path(__file__).parents[2] / "examples"
on_each_framework = pytest.mark.parametrize("name", ["numpy", "torch-cpu", "torch-cuda", "cupy"])

FRAGMENT_GEMM = tegula.Kernel(EXAMPLES / "fragments" / "gemm.cu", "gemm")
TILE_GEMM = tegula.TileKernel(
    EXAMPLES / "tiles" / "batched_gemm.cu", "batched_gemm<tegula::half_t, 1, 128, 64, 64>"
)
GATHER = tegula.TileKernel(
    """
    #include <tegula/tile.hpp>
    using namespace tegula::tile;

    struct Pair { float first, second; };

    void gather(const float* table, tensor_span<const tegula::int64_t, 1> indices,
                tegula::bfloat16_t factor, signed char added, Pair pair,
                tensor_span<float, 1> out) {
      const shape<SIZE> piece;
      const auto values = load(table + partition_view(indices, piece).load_masked(bid().x));
      const auto results = values * float(factor) + (added + pair.second);
      partition_view(out, piece).store_masked(results, bid().x);
    }""",
    "gather",
    defines={"SIZE": 64},
)
PAIR = struct.pack("ff", 0, 0.25)


@on_each_framework
def test_a_fragment_kernel(name):
    arrays = framework(name)
    a, b, c = (integers(*s, dtype=np.float32, seed=s[1]) for s in [(64, 16), (32, 16), (64, 32)])
    d = arrays.make(np.full_like(c, np.nan), "float32")
    FRAGMENT_GEMM(
        *np.array([64, 32, 16], np.int32),
        np.float32(2),
        arrays.make(a, "bfloat16"),
        arrays.make(b, "bfloat16"),
        ctypes.c_float(-1),
        arrays.make(c, "float32"),
        d,
        grid=2,
        block=(32, 1),
    )
    assert_array_equal(arrays.read(d), 2 * a @ b.T - c)


@on_each_framework
def test_a_persistent_tile_kernel(name):
    arrays = framework(name)
    a, b = integers(2, 130, 72, dtype=np.float32), integers(2, 72, 40, dtype=np.float32, seed=1)
    c = arrays.make(np.full((2, 130, 40), np.nan, np.float32), "float16")
    TILE_GEMM(arrays.make(a, "float16"), arrays.make(b, "float16"), c, grid="resident")
    assert_array_equal(arrays.read(c), a @ b)


@on_each_framework
def test_arguments_take_the_form_of_their_parameters(name):
    arrays = framework(name)
    table, indices = np.arange(100, dtype=np.float32) ** 2, np.arange(99, -1, -1)
    out = arrays.make(np.zeros(200, np.float32), "float32")
    inputs = arrays.make(table, "float32"), arrays.make(indices, "int64")
    GATHER(*inputs, 2, -128, PAIR, out[::2], grid=2)
    assert_array_equal(arrays.read(out)[::2], 2 * table[::-1] - 127.75)
    assert not arrays.read(out)[1::2].any()


@pytest.mark.parametrize(
    ("position", "value", "error", "message"),
    [
        (0, np.zeros(4), ValueError, "argument 1 of gather: it is a pointer to f64"),
        (0, 0, TypeError, "argument 1 is 0, and the parameter takes an array"),
        (1, np.zeros((2, 2), np.int64), ValueError, "it is a tensor_span<i64, 2>"),
        (2, np.zeros(4), ValueError, "the parameter is bf16"),
        (2, "2", TypeError, "takes a floating-point number of 2 bytes"),
        (3, 128, TypeError, "argument 4 is 128, and the parameter takes a signed integer"),
        (3, 1.5, TypeError, "argument 4 is 1.5"),
        (4, PAIR[:4], TypeError, "takes an object of 8 bytes"),
        (5, np.broadcast_to(np.float32(0), 4), ValueError, "must be writable"),
    ],
)
def test_a_tile_kernel_refuses(position, value, error, message):
    arguments = [
        np.zeros(4, np.float32),
        np.zeros(4, np.int64),
        1,
        1,
        PAIR,
        np.zeros(4, np.float32),
    ]
    arguments[position] = value
    with pytest.raises(error) as raised:
        GATHER(*arguments, grid=1)
    assert message in str(raised.value)


def test_launches_refuse():
    x = np.zeros(4, np.float32)
    with pytest.raises(ValueError, match="takes 6, and was given 1"):
        GATHER(x, grid=1)
    with pytest.raises(ValueError, match="takes 9, and was given 1"):
        FRAGMENT_GEMM(x, grid=1, block=32)
    with pytest.raises(TypeError, match="argument 1 is of type int, which has no C"):
        FRAGMENT_GEMM(64, x, grid=1, block=32)
    with pytest.raises(TypeError, match="needs at least one"):
        GATHER(grid=1)
    for grid in (-1, (), (1, 1, 1, 1), 2**32):
        with pytest.raises(ValueError, match="one to three extents"):
            GATHER(x, grid=grid)
    with pytest.raises(RuntimeError, match="kernel.cu:2"):
        tegula.Kernel("\nno such code;", "f")(x, grid=1, block=1)
    with pytest.raises(OSError, match="no-such-file"):
        tegula.Kernel(Path("no-such-file.cu"), "f")


def test_a_pointer_of_a_tile_kernel_takes_only_contiguous_arrays():
    table, indices = np.ones((4, 8), "float32"), np.zeros(4, "int64")
    with pytest.raises(ValueError, match=r"argument 1 is \(8, 4\) .* not contiguous"):
        GATHER(table.T, indices, 1, 0, PAIR, np.empty(4, "float32"), grid=1)


@pytest.mark.parametrize("name", ["torch-cpu", "torch-cuda"])
def test_autograd_sees_what_a_kernel_may_write_and_nothing_else(name):
    arrays = framework(name)
    copy = tegula.Kernel(
        'extern "C" __global__ void copy(const float* x, float* y) { *y = *x; }', "copy"
    )
    weight, saved, other = (arrays.make(np.ones(1, "float32"), "float32") for _ in range(3))
    loss = (weight.requires_grad_() * saved).sum()
    copy(saved, other, grid=1, block=1)
    loss.backward(retain_graph=True)
    copy(other, saved, grid=1, block=1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("name", ["torch-cpu", "torch-cuda"])
def test_a_tile_kernel_in_one_compiled_graph(name):
    arrays = framework(name)
    torch = pytest.importorskip("torch")
    add_scaled = tegula.TileKernel(
        """
        #include <tegula/tile.hpp>
        using namespace tegula::tile;

        void add_scaled(tensor_span<const float, 1> x, float factor, int shift,
                        tensor_span<float, 1> y) {
          const partition_view sums(y, shape<8>{});
          const auto terms = partition_view(x, shape<8>{}).load_masked(bid().x);
          sums.store_masked(sums.load_masked(bid().x) + terms * factor + shift, bid().x);
        }""",
        "add_scaled",
    )

    def step(x, y, factor):
        before = y + 0
        add_scaled(x, factor, len(x), y, grid=(len(x) + 7) // 8)
        return before + 2 * y

    backend = "inductor" if name == "torch-cuda" else "aot_eager"
    compiled = torch.compile(step, fullgraph=True, backend=backend)
    for size, factor in [(20, 0.5), (33, 2.0), (9, 3.0)]:
        x = np.arange(size, dtype="float32")
        y = arrays.make(np.ones(size, "float32"), "float32")
        result = compiled(arrays.make(x, "float32").requires_grad_(), y, factor)
        expected = 1 + x * factor + size
        assert_array_equal(y.cpu(), expected)
        assert_array_equal(result.cpu(), 1 + 2 * expected)

    in_place = torch.compile(
        lambda x: add_scaled(x, 1, 0, x, grid=1), fullgraph=True, backend=backend
    )
    with pytest.raises(Exception, match="cannot share memory"):
        in_place(y)


@pytest.mark.parametrize("name", ["numpy", "torch-cuda"])
def test_an_integer_is_not_taken_for_a_float(name):
    arrays = framework(name)
    fill = tegula.Kernel('extern "C" __global__ void fill(float* y, float x) { *y = x; }', "fill")
    out = arrays.make(np.ones(1, "float32"), "float32")
    for three in (np.int32(3), ctypes.c_int(3)):
        with pytest.raises(ValueError, match="an integer, and the parameter is a floating-point"):
            fill(out, three, grid=1, block=1)
    for value in (np.float32(3), ctypes.c_float(4), np.float32(5).tobytes(), np.int32(0)):
        fill(out, value, grid=1, block=1)
        assert float(out[0]) == np.frombuffer(value, "float32")[0]
