"""Packed weights in every framework, and their gradients in PyTorch."""

import pickle

import cases
import ml_dtypes
import numpy as np
import pytest
import tegula
from cases import FRAMEWORKS, integers
from numpy.testing import assert_array_equal
from tegula import epilogue

K, N = 200, 24


def parts(format, stack=(), has_zeros=False):
    """Codes, scales, zero points and their values, with so few bits that sums are exact."""
    random = np.random.default_rng(0)
    size = {"mxfp4": 32, "nvfp4": 16}.get(format, 64)
    limits = {"int8": (100, 156), "e4m3": (0x38, 0x58)}.get(format, (0, 16))
    codes = random.integers(*limits, (*stack, K, N), dtype=np.uint8)
    scales = 2.0 ** random.integers(-2, 1, (*stack, -(-K // size), N))
    zeros = random.integers(*limits, scales.shape, dtype=np.uint8) if has_zeros else None

    def spread(part):
        return part.repeat(size, -2)[..., :K, :]

    if format.startswith("int"):
        values = codes - (
            spread(zeros) if has_zeros else {"int4": 8, "int8": 128}[format]
        ) * np.float64(1)
    else:
        values = codes.view(
            ml_dtypes.float8_e4m3fn if format == "e4m3" else ml_dtypes.float4_e2m1fn
        )
    return codes, scales, zeros, values.astype(np.float64) * spread(scales)


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("format", ["int4", "int8", "e4m3", "mxfp4", "nvfp4"])
def test_a_product_is_that_of_the_values(name, format):
    arrays = cases.framework(name)
    codes, scales, zeros, values = parts(format, has_zeros=format == "int4")
    factor = 0.5 if format == "nvfp4" else None
    given = arrays.make(codes, "uint8"), arrays.make(scales, "float16"), format
    weights = tegula.pack(*given, None if zeros is None else arrays.make(zeros, "uint8"), factor)
    values *= factor or 1
    a = integers(2, 5, K)
    assert weights.shape == (K, N)
    assert_array_equal(arrays.read(weights.dequantize()), values)
    assert_array_equal(arrays.read(weights.unpack().codes), codes)
    result = tegula.matmul(arrays.make(a, "float16"), weights, out_dtype="float32")
    assert_array_equal(arrays.read(result), a @ values)


def test_stacks_serve_groups_batches_and_gates():
    codes, scales, _, values = parts("int4", (3,))
    up, gate = tegula.pack(codes, scales, "int4"), tegula.pack(15 - codes, scales, "int4")
    a, bias, offsets = integers(9, K), integers(3, N), np.array([2, 2, 8], np.int32)
    experts = np.array([0, 0, 2, 2, 2, 2, 2, 2])
    assert_array_equal(tegula.matmul(a, up, out_dtype="float32"), a @ values)
    assert_array_equal(a @ up[1], (a @ values[1]).astype(np.float16))

    result = tegula.gated_matmul(
        a,
        gate,
        up,
        bias=bias,
        offsets=offsets,
        out_dtype="float32",
        combine=lambda gate, up: epilogue.min(gate, 7) + 2 * up,
    )
    sums = [np.einsum("mk,mkn->mn", a[:8], w[experts]) for w in (gate.dequantize(), values)]
    assert_array_equal(result[:8], np.minimum(sums[0], 7) + 2 * (sums[1] + bias[experts]))
    assert not result[8].any()


def test_a_stack_takes_a_row_of_scales_for_each_matrix():
    # Two matrices, and two groups of 128 in each.
    codes, scales = np.full((2, K, N), 9, np.uint8), integers(2, N)
    zeros = np.full((2, N), 7, np.uint8) + np.arange(2, dtype=np.uint8)[:, None]
    weights = tegula.pack(codes, scales, "int4", zeros)
    assert weights.group_size is None
    assert_array_equal(weights.dequantize(), (codes - zeros[:, None]) * scales[:, None])
    with pytest.raises(ValueError, match="a row for each matrix"):
        tegula.pack(codes, np.ones((4, N)), "int4")
    with pytest.raises(ValueError, match="as many matrices as columns"):
        tegula.pack(codes[..., :2], np.ones((2, 13, 2)), "nvfp4", global_scale=np.ones(2))


def test_a_stack_may_be_reversed_or_have_no_depth():
    weights = tegula.quantize(integers(3, K, N), "int8")
    assert_array_equal(weights[::-1].dequantize(), weights.dequantize()[::-1])
    empty = tegula.quantize(np.ones((2, 0, N), np.float16), "int8")
    assert_array_equal(np.ones((5, 0), np.float16) @ empty, np.zeros((2, 5, N)))


def test_quantize_keeps_what_the_format_holds():
    b = np.tile(np.arange(-8, 8, dtype=np.float16)[:, None], (16, 40)) * 0.25
    weights = tegula.quantize(b, "int4")
    assert (weights.group_size, weights.dtype) == (128, np.float16)
    assert_array_equal(weights.dequantize(), b)
    assert_array_equal(tegula.quantize(b + 2, "int4", None, zeros=True).dequantize(), b + 2)
    assert tegula.quantize(np.ones((256, 64), np.float16), "int4").nbytes == 256 * 64 * 4.25 / 8
    assert tegula.quantize(b[:0], "nvfp4").dequantize().shape == (0, 40)
    assert (integers(3, 256) @ tegula.quantize(b[:, :0], "int8")).shape == (3, 0)


def test_a_pickle_holds_no_private_bytes():
    weights = tegula.quantize(integers(2, K, N), "nvfp4")
    data = pickle.dumps(weights)
    assert weights.data[0, :64].tobytes() not in data
    assert_array_equal(pickle.loads(data).dequantize(), weights.dequantize())


def test_planning_takes_them(tmp_path):
    a, weights = integers(16, 512), tegula.quantize(integers(512, 256), "mxfp4")
    assert "weights=mxfp4" in tegula.explain(a, weights)
    try:
        assert tegula.warm([(a, weights)], arch="h100", folder=tmp_path) == 1
    except RuntimeError as error:
        pytest.skip(str(error))


def test_mixed_fp8():
    a, b = integers(8, 32), integers(32, 16, seed=1)
    result = tegula.matmul(a.astype(ml_dtypes.float8_e5m2), b.astype(ml_dtypes.float8_e4m3fn))
    assert_array_equal(result.astype(np.float32), a @ b)


CODES, SCALES = np.zeros((64, 8), np.uint8), np.ones((2, 8), np.float16)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tegula.quantize(SCALES, "int3"), ValueError, "format is 'int3'"),
        (lambda: tegula.quantize(SCALES, "int4", 24), ValueError, "group size is 24"),
        (lambda: tegula.quantize(SCALES[0], "int4"), ValueError, "must be a matrix"),
        (lambda: tegula.quantize(CODES, "int4"), TypeError, "b is u8"),
        (lambda: tegula.pack(CODES.view(np.int8), SCALES, "int8"), TypeError, "unsigned code"),
        (lambda: tegula.pack(CODES + 16, SCALES, "int4"), ValueError, "above 15"),
        (lambda: tegula.pack(CODES, SCALES.T, "int4"), ValueError, "scales is 8 x 2"),
        (lambda: tegula.pack(CODES, SCALES, "int4", global_scale=2), ValueError, "only nvfp4"),
        (lambda: integers(2, 63) @ tegula.pack(CODES, SCALES, "int4"), ValueError, "63 columns"),
        (lambda: np.ones((2, 64)) @ tegula.pack(CODES, SCALES, "int4"), TypeError, "f16 or bf16"),
        (
            lambda: tegula.matmul(tegula.pack(CODES, SCALES, "int4"), SCALES),
            TypeError,
            "PackedWeights",
        ),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("compiles", [False, True])
def test_activations_and_biases_get_gradients(device, compiles, monkeypatch):
    cases.framework(f"torch-{device}")
    from torch_cases import BACKENDS, assert_equal, tensor, torch

    import tegula.torch  # isort: skip

    monkeypatch.setattr("tegula._torch_packed._MOST_UNPACKED_BYTES", 1)
    codes, scales, _, values = parts("int4", (2,))
    weights = tegula.pack(torch.tensor(codes), torch.tensor(scales).half(), "int4").to(device)
    offsets = torch.tensor([3, 7], dtype=torch.int32, device=device)

    def outputs(a, bias, b):
        return tegula.torch.matmul(a, b[0], bias=bias), tegula.torch.grouped_matmul(a, b, offsets)

    def results(function, b):
        leaves = [tensor(*shape, device=device).sign().requires_grad_() for shape in ((8, K), (N,))]
        found = function(*leaves, b)
        sum(y.sum() for y in found).backward()
        return *found, *(leaf.grad for leaf in leaves)

    run = torch.compile(outputs, fullgraph=True, backend=BACKENDS[device]) if compiles else outputs
    assert_equal(results(run, weights), results(outputs, torch.tensor(values).to(device).half()))
