"""Epilogues, scales, gates and groups, against the same steps in NumPy."""

import math

import numpy as np
import pytest
import tegula
from cases import FRAMEWORKS, NUMPY, framework, integers, layouts, shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tegula.epilogue import relu, row_sum, save


@pytest.fixture(params=[*FRAMEWORKS, "emulated:sm_90a"])
def arrays(request, monkeypatch):
    if request.param in FRAMEWORKS:
        return framework(request.param)
    monkeypatch.setenv("TEGULA_DEVICE", request.param)
    return NUMPY


def values(*shapes):
    return [integers(*shape, dtype=np.float32, seed=i) for i, shape in enumerate(shapes)]


def halves(arrays, *values):
    return [arrays.make(x, "float16") for x in values]


@st.composite
def broadcasting(draw, shape, seed):
    """Values in any layout whose shape broadcasts to this one."""
    kept = shape[draw(st.integers(0, len(shape))) :]
    layout = draw(layouts(tuple(draw(st.sampled_from([n, n, 1])) for n in kept), reverses=True))
    return layout.of(NUMPY, layout.memory(seed))


@settings(max_examples=200)
@given(st.data())
def test_every_array_broadcasts_with_the_batch(data):
    a_shape, b_shape, shape = data.draw(shapes())
    a, b, gate = values(a_shape, b_shape, b_shape)
    c, bias, factor = (data.draw(broadcasting(shape, seed)) for seed in range(3))
    layout = data.draw(layouts(shape, reverses=True, expands=False))
    memory, expected = layout.memory(4), layout.memory(4)

    result = tegula.gated_matmul(
        a,
        gate,
        b,
        activation="relu",
        c=c,
        beta=2,
        gate_bias=bias,
        save_up=layout.of(NUMPY, memory),
        epilogue=lambda x: factor * x,
    )

    layout.of(NUMPY, expected)[...] = up = a @ b + 2 * c
    assert_array_equal(result, factor * np.maximum(a @ gate + bias, 0) * up, strict=True)
    assert_array_equal(memory, expected)


@settings(max_examples=150)
@given(st.data())
def test_scales_and_a_bias_broadcast_with_the_batch(data):
    a_shape, b_shape, shape = data.draw(shapes().filter(lambda s: min(map(len, s[:2])) > 1))
    a, b = values(a_shape, b_shape)
    scale_a = data.draw(broadcasting((*a_shape[:-1], 1), 1).filter(lambda x: x.ndim != 1))
    scale_b = data.draw(broadcasting((*b_shape[:-2], 1, b_shape[-1]), 2))
    bias = data.draw(broadcasting(shape, 3))
    result = tegula.matmul(
        a.astype(np.int8), b.astype(np.int8), scale_a=scale_a, scale_b=scale_b, bias=bias
    )
    assert_array_equal(result, (a * scale_a) @ (b * scale_b) + bias, strict=True)


def test_an_epilogue_reads_each_kind_of_term(arrays):
    a, b, bias, rows, whole, one = exact = values(
        (2, 24, 16), (16, 40), (40,), (24, 1), (2, 24, 40), ()
    )
    operands = halves(arrays, *exact[:2])
    our_bias, our_rows, our_whole, our_one = (arrays.make(x, "float32") for x in exact[2:])
    calls = []

    def epilogue(x, whole, factor):
        calls.append(factor)
        return (1 - our_rows * x) / 2 * factor + (whole - -x) - (our_one + x) / np.float32(4)

    for factor in (3, -2):
        result = tegula.matmul(
            *operands,
            bias=our_bias,
            activation="relu",
            epilogue=epilogue,
            epilogue_args=(our_whole, factor),
        )
        x = np.maximum(a @ b + bias, 0)
        expected = (1 - rows * x) / 2 * factor + whole + x - (one + x) / 4
        assert_array_equal(arrays.read(result), expected.astype(np.float16))
    assert calls == [3, -2]


def test_an_epilogue_sees_the_present_values_of_its_closure():
    a, b = values((3, 4), (4, 5))

    def epilogue(x):
        return 6 / (relu(x) + added)

    for added in (1.0, np.float32(2), np.arange(1, 6, dtype=np.float32)):
        assert_allclose(tegula.matmul(a, b, epilogue=epilogue), 6 / (np.maximum(a @ b, 0) + added))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("silu", lambda x: x / (1 + math.exp(-x))),
        ("gelu", lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2)))),
        (
            "gelu_tanh",
            lambda x: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
    ],
)
def test_activations(name, function):
    a, gate, up = values((5, 4), (4, 6), (4, 6))
    activated = np.vectorize(function)((a @ gate).astype(float) / 4)
    for result, expected in [
        (tegula.matmul(a / 4, gate, activation=name), activated),
        (tegula.matmul(a / 4, gate, epilogue=getattr(tegula.epilogue, name)), activated),
        (tegula.gated_matmul(a / 4, gate, up, activation=name), activated * (a @ up) / 4),
    ]:
        assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


def test_a_gate_may_be_half_of_an_array(arrays):
    a, both = values((24, 16), (16, 80))
    our_a, our_both = halves(arrays, a, both)
    result = tegula.gated_matmul(our_a, our_both[:, :40], our_both[:, 40:], out_dtype="float32")
    gate, up = np.split(a @ both, 2, axis=1)
    assert_allclose(arrays.read(result), gate / (1 + np.exp(-gate)) * up, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", FRAMEWORKS[:-1])
def test_save_keeps_a_part_of_the_epilogue(name):
    arrays = framework(name)
    a, b, junk = values((24, 16), (16, 40), (24, 40))
    our_a, our_b, kept = halves(arrays, a, b, junk)
    result = tegula.matmul(our_a, our_b, epilogue=lambda x: relu(save(x + 1, kept)))
    assert_array_equal(arrays.read(kept), a @ b + 1)
    assert_array_equal(arrays.read(result), np.maximum(a @ b + 1, 0))


def test_block_scales(arrays):
    a, b, left, right = values((7, 256), (144, 256), (7, 2), (2, 2))
    scale_a, scale_b = 2**left, 2**right
    result = tegula.matmul(
        arrays.make(a, "float8_e4m3fn"),
        arrays.make(b, "float8_e4m3fn").T,
        scale_a=arrays.make(scale_a, "float32"),
        scale_b=arrays.make(scale_b, "float32"),
        out_dtype="float32",
    )
    expected = (a * scale_a.repeat(128, 1)) @ (b.T * scale_b.repeat(128, 0).repeat(128, 1)[:, :144])
    assert_array_equal(arrays.read(result), expected)


def test_scales_may_be_numbers_or_vectors():
    a, b, gate, rows, columns, others = values((4, 4), (4, 4), (4, 4), (4,), (4,), (4,))
    a8, b8, gate8 = (x.astype(np.int8) for x in (a, b, gate))
    assert_array_equal(tegula.matmul(a8, b8, scale_a=0.5, scale_b=3), 1.5 * a @ b, strict=True)
    scaled = rows[:, None] * (a @ b) * columns
    assert_array_equal(tegula.matmul(a8, b8, scale_a=rows, scale_b=columns), scaled)
    gated = tegula.gated_matmul(
        a8, gate8, b8, activation=None, scale_a=2, scale_b=columns, scale_gate=others
    )
    assert_array_equal(gated, 4 * (a @ gate) * others * (a @ b) * columns)


@pytest.mark.parametrize("name", ["torch-cuda", "cupy"])
def test_precision_and_batch_invariance(name):
    arrays = framework(name)
    fine = np.full((16, 16), 1 + 2**-15, np.float32)
    a, one = arrays.make(fine, "float32"), arrays.make(np.eye(16, dtype=np.float32), "float32")
    assert_array_equal(arrays.read(tegula.matmul(a, one, precision="tf32")), 1)
    assert_array_equal(arrays.read(tegula.matmul(a, one, precision="tf32x3")), fine)

    noise = np.random.default_rng(0).standard_normal((600, 8192), np.float32)
    a, b = halves(arrays, noise, noise[:128])
    few, many = (
        tegula.matmul(rows, b.T, batch_invariant=True, out_dtype="float32") for rows in (a[-2:], a)
    )
    assert_array_equal(arrays.read(few), arrays.read(many)[-2:])


def test_precision_reaches_the_plan(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_90a")
    (a,) = values((256, 256))
    assert "tf32" in tegula.explain(a, a, precision="tf32")
    assert "tf32" not in tegula.explain(a, a, precision="full")
    a = NUMPY.make(a, "float8_e4m3fn")
    assert tegula.explain(a, a.T, precision="fast_accumulation") != tegula.explain(a, a.T)


ENDS = np.array([0, 1, 1, 130, 137, 137], np.float32)
GROUPS = [slice(int(start), int(end)) for start, end in zip([0, *ENDS[:-1]], ENDS, strict=True)]


def test_groups_of_rows(arrays):
    a, b, bias = values((150, 16), (6, 16, 27), (6, 27))
    expected = np.zeros((150, 27), np.float32)
    for group, rows in enumerate(GROUPS):
        expected[rows] = a[rows] @ b[group] + bias[group]
    a[137:] = np.nan
    our_a, our_b, our_bias = halves(arrays, a, b, bias)
    offsets = arrays.make(ENDS.repeat(2), "int32")[::2]
    # The allocator is likely to hand this memory to the result.
    halves(arrays, np.full_like(expected, np.nan))
    result = tegula.grouped_matmul(our_a, our_b, offsets, bias=our_bias)
    assert_array_equal(arrays.read(result), expected)


def test_groups_along_k(arrays):
    a, grad = values((150, 16), (150, 24))
    a[137:] = np.nan
    our_a, our_grad = halves(arrays, a, grad)
    result = tegula.grouped_matmul(our_a.T, our_grad, arrays.make(ENDS, "int32"))
    assert_array_equal(arrays.read(result), [a[rows].T @ grad[rows] for rows in GROUPS])


def test_gated_groups_leave_the_spare_rows_of_out():
    a, gate, up, weights, out = values((150, 8), (6, 8, 5), (6, 8, 5), (150, 1), (150, 5))
    expected = out.copy()
    for group, rows in enumerate(GROUPS):
        expected[rows] = (a[rows] @ gate[group]) * (a[rows] @ up[group]) * weights[rows]
    offsets = ENDS.astype(np.int32)
    tegula.gated_matmul(
        a, gate, up, offsets=offsets, out=out, activation=None, epilogue=lambda x: x * weights
    )
    assert_array_equal(out, expected)


def test_no_groups():
    a, b = values((3, 4), (0, 4, 5))
    offsets = np.zeros(0, np.int32)
    assert_array_equal(tegula.grouped_matmul(a, b, offsets), np.zeros((3, 5)))
    assert tegula.grouped_matmul(a, a.T, offsets).shape == (0, 3, 3)


@pytest.mark.parametrize("combine", [lambda g, u: g * g * (u + u), lambda g, u: g])
def test_sums_are_saved_once_however_often_they_are_used(combine):
    a, gate, up, of_gate, of_up, totals = values((2, 3), (3, 4), (3, 4), (2, 4), (2, 4), (2, 1))

    def epilogue(x):
        y = row_sum(x, totals)
        return y + y

    saves = {"save_gate": of_gate, "save_up": of_up}
    result = tegula.gated_matmul(a, gate, up, combine=combine, epilogue=epilogue, **saves)
    gated = combine(a @ gate, a @ up)
    assert_array_equal([result, of_gate, of_up], [2 * gated, a @ gate, a @ up])
    assert_array_equal(totals, gated.sum(1, keepdims=True))


def test_a_reduction_is_not_taken_for_its_total():
    a, b, totals = values((2, 3), (3, 4), (2, 1))
    with pytest.raises(TypeError, match="gives its argument"):
        tegula.matmul(a, b, epilogue=lambda x: x / row_sum(x, totals))


A, B, EXPERTS, OUT = values((2, 3), (3, 4), (5, 3, 4), (2, 4))
OFFSETS = np.arange(5, dtype=np.int32)


def doubling(x):
    while True:
        x = x * x


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"bias": A[0]}, ValueError, "epilogue is (3,) of float32"),
        ({"bias": OUT[None]}, ValueError, "must broadcast to the result's shape"),
        ({"bias": [1, 2, 3, 4]}, TypeError, "is of type list"),
        ({"bias": np.arange(4)}, TypeError, "(4,) of int64"),
        ({"bias": OUT, "out": OUT}, ValueError, "overlaps"),
        ({"activation": "tanh"}, ValueError, "activation is 'tanh'"),
        ({"precision": "high"}, ValueError, "precision is 'high'"),
        ({"scale_a": A[:, 0]}, TypeError, "scale_a is (2,) of float32"),
        ({"epilogue": "relu"}, TypeError, "must be a function"),
        ({"epilogue": relu, "epilogue_args": OUT}, TypeError, "epilogue_args a tuple"),
        ({"epilogue_args": (OUT,)}, TypeError, "no epilogue"),
        ({"epilogue": lambda x: None}, TypeError, "returned a NoneType"),
        ({"epilogue": lambda x: x if x > 0 else 0}, TypeError, "has no value yet"),
        ({"epilogue": lambda x: 1 if x == 0 else x}, TypeError, "has no value yet"),
        ({"epilogue": doubling}, TypeError, "128 terms"),
        ({"epilogue": lambda x: sum([OUT] * 9, x)}, TypeError, "9 tensors"),
        ({"epilogue": lambda x: save(x, OUT[0])}, ValueError, "a saved array must be (2, 4)"),
        ({"epilogue": lambda x: save(x, OUT.astype(">f4"))}, ValueError, "byte order"),
    ],
)
def test_matmul_refuses(keywords, error, message):
    with pytest.raises(error) as raised:
        tegula.matmul(A, B, **keywords)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (tegula.gated_matmul, (A, B[:, :2], B), ValueError, "gate is (3, 2)"),
        (tegula.gated_matmul, (A, B, EXPERTS), ValueError, "must have one shape"),
        (tegula.gated_matmul, (A, None, B), TypeError, "gate is None"),
        (tegula.grouped_matmul, (A, EXPERTS, None), TypeError, "offsets is None"),
        (tegula.grouped_matmul, (A, EXPERTS, np.arange(5)), TypeError, "(5,) of int64"),
        (tegula.grouped_matmul, (A, EXPERTS, OFFSETS[:4]), ValueError, "offsets is (4,)"),
        (tegula.grouped_matmul, (A, EXPERTS, OFFSETS[None]), ValueError, "must be a vector"),
        (tegula.grouped_matmul, (A[None], EXPERTS, OFFSETS), ValueError, "a is (1, 2, 3)"),
    ],
)
def test_gates_and_groups_refuse(function, arguments, error, message):
    with pytest.raises(error) as raised:
        function(*arguments)
    assert message in str(raised.value)


def test_an_epilogue_clamps_and_squashes():
    from tegula import epilogue as e

    x = np.linspace(-4, 4, 24, dtype="float32").reshape(6, 4)
    found = tegula.matmul(
        x,
        np.eye(4, dtype="float32"),
        epilogue=lambda acc: e.min(e.max(e.tanh(acc), e.sigmoid(-acc)), e.exp(acc)),
    )
    wanted = np.minimum(np.maximum(np.tanh(x), 1 / (1 + np.exp(x))), np.exp(x))
    np.testing.assert_allclose(found, wanted, rtol=2e-6)
