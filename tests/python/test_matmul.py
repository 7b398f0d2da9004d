"""`tegula.matmul` against `a @ b`, and what it refuses."""

import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import tegula
from cases import FRAMEWORKS, NUMPY, framework, integers, layouts, shapes
from hypothesis import given, settings
from hypothesis import strategies as st


def check_product(arrays, data, dtypes, out_dtypes):
    a_shape, b_shape, _ = data.draw(shapes())
    dtype = data.draw(st.sampled_from(dtypes))
    out_dtype = data.draw(st.sampled_from(out_dtypes))
    operands, values = [], []
    for seed, shape in enumerate([a_shape, b_shape]):
        layout = data.draw(layouts(shape, arrays.reverses))
        memory = layout.memory(seed)
        operands.append(layout.of(arrays, arrays.make(memory, dtype)))
        values.append(layout.of(NUMPY, memory))

    result = tegula.matmul(*operands, out_dtype=out_dtype)

    assert type(result) is type(operands[0])
    assert str(result.dtype).endswith(out_dtype or dtype)
    expected = NUMPY.make(np.asarray(values[0] @ values[1]), out_dtype or dtype)
    np.testing.assert_array_equal(arrays.read(result), NUMPY.read(expected), strict=True)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_matches_the_operator(name):
    arrays = framework(name)

    @settings(max_examples=200 if name == "numpy" else 15 if name == "jax" else 40)
    @given(st.data())
    def check(data):
        check_product(arrays, data, ["float16", "bfloat16"], [None, "float32"])

    check()


@settings(max_examples=300)
@given(st.data())
def test_numpys_own_floats_match_the_operator(data):
    check_product(NUMPY, data, ["float32", "float64"], [None])


@pytest.mark.parametrize("device", ["emulated:sm_80", "emulated:sm_90a"])
@settings(max_examples=25)
@given(st.data())
def test_matches_the_operator_on_the_emulator(monkeypatch, device, data):
    monkeypatch.setenv("TEGULA_DEVICE", device)
    assert "the CPU's" not in tegula.explain(integers(8, 8), integers(8, 8))
    check_product(NUMPY, data, ["float16"], [None])


@pytest.mark.parametrize("name", FRAMEWORKS[:-1])
def test_adds_c_and_writes_only_out(name):
    arrays = framework(name)

    @settings(max_examples=200 if name == "numpy" else 25)
    @given(st.data())
    def check(data):
        a_shape, b_shape, shape = data.draw(shapes())
        a, b = (integers(*s, dtype=np.float32, seed=i) for i, s in enumerate([a_shape, b_shape]))
        layout = data.draw(layouts(shape, arrays.reverses, expands=False))
        expected = layout.memory(2)
        memory = arrays.make(expected, "float16")
        out = c = layout.of(arrays, memory)
        added = layout.of(NUMPY, expected)
        if data.draw(st.booleans()):
            kept = shape[data.draw(st.integers(0, len(shape))) :]
            added = integers(*(data.draw(st.sampled_from([n, 1])) for n in kept), seed=3)
            c = arrays.make(added, "float16")

        operands = arrays.make(a, "float16"), arrays.make(b, "float16")
        assert tegula.matmul(*operands, out=out, alpha=2, beta=-3, c=c) is out

        layout.of(NUMPY, expected)[...] = 2 * (a @ b) - 3 * added
        np.testing.assert_array_equal(arrays.read(memory), expected)

    check()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_takes_read_only_misaligned_and_byte_swapped_inputs(dtype):
    a, b = integers(5, 4).astype(dtype), integers(4, 3).astype(dtype)
    misaligned = np.frombuffer(b"\0" + a.tobytes(), dtype, offset=1).reshape(a.shape)
    field = np.zeros(a.shape, [("value", dtype), ("flag", "u1")])["value"]
    field[:] = a
    many_axes = a.reshape(*[1] * 9, 5, 4)
    for view in (np.broadcast_to(a, a.shape), misaligned, a.astype(">" + dtype), field, many_axes):
        np.testing.assert_array_equal(tegula.matmul(view, b), view @ b, strict=True)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float32", "float32"),
        ("float64", "float64"),
        ("int8", "int32"),
        ("float8_e4m3fn", "bfloat16"),
        ("float8_e5m2", "bfloat16"),
    ],
)
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_other_types(name, dtype, result):
    if (name, dtype) == ("jax", "float64"):
        pytest.skip("JAX has no float64 by default")
    arrays = framework(name)
    a, b = (integers(*shape, dtype=np.float32) for shape in [(5, 16), (16, 3)])
    product = tegula.matmul(arrays.make(a, dtype), arrays.make(b, dtype))
    assert str(product.dtype).endswith(result)
    np.testing.assert_array_equal(arrays.read(product), a @ b)


A, B = integers(2, 3), integers(3, 4)


@pytest.mark.parametrize(
    ("a", "b", "keywords", "error", "message"),
    [
        (A, A, {}, ValueError, "a is (2, 3) and b is (2, 3); a has 3 columns but b has 2 rows"),
        (integers(), B, {}, ValueError, "a is () and b is (3, 4)"),
        (integers(5, 2, 3), integers(6, 3, 4), {}, ValueError, "5 and 6 do not broadcast"),
        (A, B, {"out": integers(4, 2)}, ValueError, "out must be (2, 4)"),
        (A, B, {"out": np.broadcast_to(integers(2, 4), (2, 4))}, ValueError, "writable"),
        (A, B, {"out": integers(2, 4, dtype=">f2")}, ValueError, "byte order"),
        (A, B, {"out": B[:2]}, ValueError, "overlaps b"),
        (A, B, {"c": integers(3), "beta": 1}, ValueError, "c is (3,)"),
        (A, B, {"c": integers(1, 2, 4), "beta": 1}, ValueError, "c must broadcast"),
        (A, B, {"beta": 1}, ValueError, "there is no c"),
        (A, B, {"alpha": integers()}, TypeError, "alpha is of type ndarray"),
        (A, B, {"beta": 1j}, TypeError, "beta of type complex"),
        (A, B, {"max_sms": 1.5}, ValueError, "max_sms is 1.5"),
        (A, B, {"max_sms": 0}, ValueError, "max_sms is 0"),
        (A, B, {"out": integers(2, 4), "out_dtype": "float32"}, TypeError, "out is of float16"),
        (A, B, {"stream": 0}, TypeError, "stream is only for"),
        (A, B.astype(np.float32), {}, TypeError, "a is (2, 3) of float16"),
        (A.astype("f4"), B.astype("f8"), {}, TypeError, "a is (2, 3) of float32"),
        (A.astype("f4"), A.astype("f4"), {}, ValueError, "a has 3 columns but b has 2 rows"),
        (A.astype(complex), B, {}, TypeError, "a is (2, 3) of complex128"),
        (A.astype(object), B, {}, TypeError, "a is (2, 3) of object"),
        (A.astype(ml_dtypes.float8_e4m3fnuz), B, {}, TypeError, "of float8_e4m3fnuz"),
        (A, B.tolist(), {}, TypeError, "b is of type list"),
        (A, B, {"out": [0]}, TypeError, "out is of type list"),
        (np.ma.array(A), B, {}, TypeError, "mask"),
    ],
)
def test_refuses(a, b, keywords, error, message):
    with pytest.raises(error) as raised:
        tegula.matmul(a, b, **keywords)
    assert message in str(raised.value)


def test_refuses_overlap_between_the_launches_of_one_product():
    a, b = integers(2, 3, 4, 4), integers(3, 4, 4)
    before = a.copy()
    repeated = NUMPY.view(integers(48), a.shape, (0, 16, 4, 1), 0)
    c = a.copy()
    for keywords in ({"out": a[::-1]}, {"out": repeated}, {"out": c[::-1], "c": c, "beta": 1}):
        with pytest.raises(ValueError, match="out overlaps"):
            tegula.matmul(a, b, **keywords)
    np.testing.assert_array_equal([a, c], [before, before])


def test_jax_has_no_out_and_no_tracing():
    jax = pytest.importorskip("jax")
    a = jax.numpy.asarray(integers(4, 4))
    with pytest.raises(TypeError, match="immutable"):
        tegula.matmul(a, a, out=a + 1)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(tegula.matmul)(a, a)
    with pytest.raises(TypeError, match="b, .* is from Jax"):
        tegula.matmul(integers(4, 4), a)
    first, second = tegula.matmul(a[0], a[0]), tegula.matmul(a[1], a[1])
    assert (first, second, jax.numpy.zeros((), a.dtype)) == (a[0] @ a[0], a[1] @ a[1], 0)


def test_cupy_runs_on_the_current_or_given_stream():
    arrays = framework("cupy")
    stream = sys.modules["cupy"].cuda.Stream(non_blocking=True)
    values = integers(64, 64)
    a, out = arrays.make(values, "float16"), arrays.make(0 * values, "float16")
    given = tegula.matmul(a, a, stream=stream)
    with stream:
        # Work on any other stream would run at once, not be captured.
        stream.begin_capture()
        tegula.matmul(a, a, out=out)
        graph = stream.end_capture()
        assert not arrays.read(out).any()
        graph.launch()
        np.testing.assert_array_equal([arrays.read(out), arrays.read(given)], [values @ values] * 2)


def test_other_threads_run_during_a_product():
    a = np.ones((1600, 1024), np.float16)
    out = np.zeros((1600, 1600), np.float16)
    worker = threading.Thread(target=lambda: tegula.matmul(a, a.T, out=out))
    saw_it_half_done = False
    worker.start()
    while worker.is_alive():
        saw_it_half_done |= bool(out[0, 0] != 0 and out[-1, -1] == 0)
    assert saw_it_half_done


def test_explain_names_the_problem_and_counts_the_launches(monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_90a")
    assert "runs" not in tegula.explain(integers(2, 3, 64, 32), integers(2, 3, 32, 48))
    text = tegula.explain(integers(2, 1, 64, 32), integers(3, 32, 48), max_sms=2)
    assert "this runs 2 times" in text and "sm_90a" in text
    # Inputs that share a weight and a bias are one tall matrix.
    tall, stacked = (
        tegula.explain(integers(*shape), integers(32, 48), bias=integers(48))
        for shape in [(30, 32), (2, 3, 5, 32)]
    )
    assert stacked == tall


def run_python(code, environment):
    preamble = "import numpy, tegula; a = numpy.ones((64, 64), 'float16')\n"
    return subprocess.run(
        [sys.executable, "-c", preamble + code],
        env=environment,
        check=True,
        capture_output=True,
        text=True,
    )


def test_warm_leaves_nothing_to_compile(own_cache, tmp_path):
    products = "[(a, a), (a, a), (a, a, {'out_dtype': 'float32'})]"
    assert run_python(f"print(tegula.warm({products}))", own_cache).stdout == "2\n"
    files = set(tmp_path.rglob("*"))
    run_python("tegula.matmul(a, a); tegula.matmul(a, a, out_dtype='float32')", own_cache)
    assert files and set(tmp_path.rglob("*")) == files


def test_warm_and_tune_refuse():
    with pytest.raises(TypeError, match="must be a tuple"):
        tegula.warm([A, B])
    with pytest.raises(ValueError, match="no-such-card"):
        tegula.warm([(A, B)], arch="no-such-card")
    with pytest.raises(TypeError, match="nothing to tune"):
        tegula.tune(A, B)


def test_tune_keeps_the_product_right():
    arrays = framework("cupy")
    values = integers(24, 24)
    a = arrays.make(values, "float16")
    result = tegula.tune(a, a)
    assert result.config and 0 < result.seconds <= result.untuned_seconds
    np.testing.assert_array_equal(arrays.read(tegula.matmul(a, a)), values @ values)


def test_the_command_runs():
    def tegula_command(argument):
        return subprocess.run([sys.executable, "-m", "tegula", argument], capture_output=True)

    assert tegula.__version__ in tegula_command("--version").stdout.decode()
    assert tegula_command("no-such-command").returncode == 2


def test_slices_of_one_packed_buffer_do_not_overlap():
    packed = integers(2, 5, 3, 4, 8)  # batch, tokens, q k v, heads, width
    a, out = (packed[:, :, i].transpose(0, 2, 1, 3) for i in (0, 2))
    b = integers(2, 4, 8, 8, seed=1)
    expected = a @ b
    assert tegula.matmul(a, b, out=out) is out
    np.testing.assert_array_equal(out, expected)
    with pytest.raises(ValueError, match="out overlaps a"):
        tegula.matmul(a[:, :, 1:], b, out=a[:, :, :-1])
