"""`tegula.torch` against PyTorch's own product and layers."""

import copy
import subprocess
import sys

import pytest
from cases import integers, shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_cases import (
    BACKENDS,
    assert_equal,
    capture,
    needs_gpu,
    on_each_device,
    on_two_ranks,
    results,
    runs_on_tegula,
    small_model,
    tensor,
)

torch = pytest.importorskip("torch")

import tegula.torch  # noqa: E402


@on_each_device
@settings(max_examples=40)
@given(shapes(), st.booleans(), st.booleans())
def test_values_and_gradients_match(device, drawn, has_bias, is_transposed):
    a_shape, b_shape, shape = drawn
    inputs = [tensor(*a_shape, device=device), tensor(*b_shape, device=device, seed=1)]
    if is_transposed and len(b_shape) > 1:
        inputs[1] = inputs[1].mT.contiguous().mT
    if has_bias and len(b_shape) > 1:
        inputs.append(tensor(b_shape[-1], device=device, seed=2))
    exact = [x.cpu().double().requires_grad_() for x in inputs]
    a, b, *bias = (x.requires_grad_() for x in inputs)
    grad = tensor(*shape, device=device, seed=3)

    result = tegula.torch.matmul(a, b, bias=bias[0] if bias else None)

    expected = exact[0] @ exact[1] + sum(exact[2:])
    assert_equal(result.cpu().double(), expected)
    grads = torch.autograd.grad(result, inputs, grad)
    assert_equal(
        [g.cpu().double() for g in grads], torch.autograd.grad(expected, exact, grad.cpu().double())
    )


def test_second_derivatives_match():
    def second(multiply):
        a, b = tensor(4, 5).requires_grad_(), tensor(5, 3, seed=1).requires_grad_()
        (grad,) = torch.autograd.grad(multiply(a, b).square().sum(), a, create_graph=True)
        return torch.autograd.grad(grad.sum(), [a, b])

    assert_equal(second(tegula.torch.matmul), second(torch.matmul))


ENDS = [2, 2, 5]


def stock_grouped(a, b, ends):
    starts = [0, *ends[:-1]]
    if b.ndim == 2:
        return torch.stack([a[:, i:j] @ b[i:j] for i, j in zip(starts, ends, strict=True)])
    parts = [a[i:j] @ matrix for i, j, matrix in zip(starts, ends, b, strict=True)]
    return torch.cat([*parts, parts[0].new_zeros(len(a) - ends[-1], b.shape[-1])])


def stock_gated(a, gate, up, activation="relu", multiply=torch.matmul):
    functional = torch.nn.functional
    activate = getattr(functional, activation, lambda x: functional.gelu(x, approximate="tanh"))
    return activate(multiply(a, gate)) * multiply(a, up)


# The operands' shapes, Tegula's function of the offsets and them, and PyTorch's function.
PRODUCTS = {
    "gated": (
        [(2, 3, 8), (8, 16), (8, 16)],
        lambda _, *operands: tegula.torch.gated_matmul(*operands, activation="relu"),
        stock_gated,
    ),
    "grouped rows": (
        [(6, 8), (3, 8, 16)],
        lambda offsets, a, b: tegula.torch.grouped_matmul(a, b, offsets),
        lambda a, b: stock_grouped(a, b, ENDS),
    ),
    "grouped depth": (
        [(8, 6), (6, 16)],
        lambda offsets, a, b: tegula.torch.grouped_matmul(a, b, offsets),
        lambda a, b: stock_grouped(a, b, ENDS),
    ),
    "gated groups": (
        [(6, 8), (3, 8, 16), (3, 8, 16)],
        lambda offsets, *x: tegula.torch.gated_matmul(*x, activation="relu", offsets=offsets),
        lambda *x: stock_gated(*x, multiply=lambda a, b: stock_grouped(a, b, ENDS)),
    ),
}


def offsets_on(device, ends=ENDS):
    return torch.tensor(ends, dtype=torch.int32, device=device)


def leaves(shapes, **keywords):
    """Of -1, 0 and 1, so that float16 holds every sum."""
    return [tensor(*s, seed=i, **keywords).sign().requires_grad_() for i, s in enumerate(shapes)]


@on_each_device
@pytest.mark.parametrize("mode", ["eager", "autocast", "compiled"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_gated_and_grouped_products_match(device, mode, product):
    shapes, ours, stock = PRODUCTS[product]
    inputs = leaves(
        shapes, device=device, dtype=torch.float32 if mode == "autocast" else torch.half
    )
    if mode == "compiled":
        ours = torch.compile(ours, fullgraph=True, backend=BACKENDS[device])
    offsets = offsets_on(device)
    with torch.autocast(device, torch.float16, enabled=mode == "autocast"):
        result, expected = ours(offsets, *inputs), stock(*inputs)
    assert_equal(result, expected)
    grad = tensor(*result.shape, device=device, seed=9).sign()
    assert_equal(*(torch.autograd.grad(y, inputs, grad) for y in (result, expected)))


@pytest.mark.parametrize("product", PRODUCTS)
def test_second_derivatives_of_gated_and_grouped_products_match(product):
    shapes, ours, stock = PRODUCTS[product]
    inputs = leaves(shapes, dtype=torch.float64)

    def second(y):
        grads = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(grad.square().sum() for grad in grads), inputs)

    assert_equal(second(ours(offsets_on("cpu"), *inputs)), second(stock(*inputs)))


@pytest.mark.parametrize("activation", ["silu", "gelu", "gelu_tanh"])
def test_gradients_of_each_activation(activation):
    inputs = leaves([(3,), (3, 4), (3, 4)], dtype=torch.float64)

    def product(*operands):
        return tegula.torch.gated_matmul(*operands, activation=activation)

    torch.testing.assert_close(product(*inputs), stock_gated(*inputs, activation))
    assert torch.autograd.gradcheck(product, inputs)
    assert torch.autograd.gradgradcheck(product, inputs)


def test_the_gated_operator_can_compute_its_sums_again():
    inputs = leaves([(5, 8), (8, 4), (8, 4)])
    result = torch.ops.tegula.gated_matmul(*inputs, None, "relu", False)[0]
    assert_equal(*(torch.autograd.grad(y.sum(), inputs) for y in (result, stock_gated(*inputs))))


@on_each_device
def test_the_gated_operator_leaves_no_row_unwritten(device):
    operands = [x.detach() for x in leaves([(90, 8), (3, 8, 5), (3, 8, 5)], device=device)]
    # The allocator is likely to hand this memory to the results.
    [torch.ones(90, 5, dtype=torch.half, device=device) for _ in range(3)]
    for output in torch.ops.tegula.gated_matmul(*operands, offsets_on(device), "silu", True):
        assert output[:5].any() and not output[5:].any()


@on_each_device
@pytest.mark.parametrize(
    ("name", "shapes", "others"),
    [
        ("matmul", [(2, 5, 8), (8, 3), (3,)], []),
        ("matmul", [(2, 1, 5, 8), (3, 8, 4)], [None]),
        ("offered_matmul", [(2, 5, 8), (8, 3), (3,)], [None]),
        ("offered_gated_matmul", [(5, 8), (8, 4), (8, 4)], [None, "silu", False, None]),
        ("grouped_matmul", [(6, 8), (3, 8, 4)], [ENDS]),
        ("grouped_matmul", [(8, 6), (6, 4)], [ENDS]),
        ("gated_matmul", [(5, 8), (8, 4), (8, 4)], [None, "silu", False]),
        ("gated_matmul", [(9, 8), (3, 8, 4), (3, 8, 4)], [ENDS, "silu", True]),
    ],
)
def test_opcheck(device, name, shapes, others, all_on_tegula):
    others = [offsets_on(device) if other is ENDS else other for other in others]
    operator = getattr(torch.ops.tegula, name).default
    torch.library.opcheck(operator, (*leaves(shapes, device=device), *others))


def test_whatever_watches_operators_sees_tegula_s():
    from torch.fx.experimental.proxy_tensor import make_fx

    a, b = tensor(4, 8), tensor(8, 4)
    assert "tegula.matmul" in make_fx(lambda a, b: tegula.torch.matmul(a, b))(a, b).code
    with torch.autograd.forward_ad.dual_level():
        dual = tegula.torch.matmul(torch.autograd.forward_ad.make_dual(a, a + 1), b)
        assert_equal(torch.autograd.forward_ad.unpack_dual(dual).tangent, (a + 1) @ b)


@needs_gpu
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_graph_replays_both_passes_with_new_offsets(product):
    shapes, ours, stock = PRODUCTS[product]
    inputs = leaves(shapes, device="cuda")
    offsets = offsets_on("cuda", [1, 4, 6])
    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        result = ours(offsets, *inputs)
        grads = torch.autograd.grad(result, inputs, torch.ones_like(result))
    graph.replay()
    offsets.copy_(offsets_on("cuda"))
    graph.replay()
    expected = stock(*inputs)
    assert_equal((result, grads), (expected, torch.autograd.grad(expected.sum(), inputs)))


@needs_gpu
def test_float32_follows_pytorch_s_choice_of_tf32():
    a, one = torch.full((16, 16), 1 + 2**-20, device="cuda"), torch.eye(16, device="cuda")
    assert_equal(tegula.torch.matmul(a, one), a)
    torch.set_float32_matmul_precision("high")
    try:
        assert_equal(tegula.torch.matmul(a, one), torch.ones_like(a))
    finally:
        torch.set_float32_matmul_precision("highest")


def test_plain_tensors_take_the_shortcut_and_others_decline_it():
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no exchange table")
    a, bias = tensor(4, 4), torch.nn.Parameter(tensor(4, seed=1))
    shortcut = tegula._frameworks.framework_of("a", a).shortcut
    options = tegula._native.Options()
    with torch.no_grad():
        assert_equal(shortcut(a, a, bias, options), a @ a + bias)
    for other in (bias, torch._neg_view(a), a.to("meta"), a.to_sparse(), a.numpy()):
        assert shortcut(a, a, other, options) is shortcut(a, other, None, options) is None


def test_refuses():
    a, b = tensor(2, 5, 3), tensor(3, 4)
    with pytest.raises(ValueError, match=r"a is \(2, 5, 3\) and b is \(4, 3\)"):
        tegula.torch.matmul(a, b.t())
    with pytest.raises(ValueError, match=r"bias is \(3,\)"):
        tegula.torch.matmul(a, b, bias=tensor(3))
    with pytest.raises(ValueError, match="tegula.torch"):
        tegula.matmul(a, b.clone().requires_grad_())
    with pytest.raises(ValueError, match="one device"):
        tegula.torch.matmul(a, b.to("meta"))
    with pytest.raises(ValueError, match=r"gate is \(3, 2\) and up is \(3, 4\)"):
        tegula.torch.gated_matmul(a, b[:, :2], b)
    with pytest.raises(ValueError, match="activation is 'tanh'"):
        tegula.torch.gated_matmul(a, b, b, activation="tanh")
    with pytest.raises(ValueError, match=r"b is \(2, 3, 4\) and offsets is \(3,\)"):
        tegula.torch.grouped_matmul(a[0], b.expand(2, 3, 4), offsets_on("cpu"))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("a", lambda x, other: tegula.torch.matmul(other, x)),
        ("b", lambda x, other: tegula.torch.matmul(x, other)),
        ("bias", lambda x, other: tegula.torch.matmul(x, x, bias=other)),
        ("gate", lambda x, other: tegula.torch.gated_matmul(x, other, x)),
        ("offsets", lambda x, other: tegula.torch.grouped_matmul(x, x, other)),
        ("offsets", lambda x, _: tegula.torch.grouped_matmul(x, x, None)),
    ],
)
def test_refuses_what_is_no_tensor(name, call):
    with pytest.raises(TypeError, match=f"^{name} is of type .*must be a PyTorch tensor"):
        call(tensor(4, 4), integers(4, 4))


def test_a_subclass_is_read_only_if_it_holds_its_elements():
    class Tagged(torch.Tensor):
        pass

    a = tensor(4, 4)
    assert_equal(tegula.matmul(a, a.as_subclass(Tagged)), a @ a)
    fake = torch._subclasses.FakeTensorMode().from_tensor(tensor(8, 4)[4:])
    with pytest.raises(TypeError, match=r"b, \(4, 4\) of torch.float16, is a FakeTensor"):
        tegula.matmul(a, fake)


def test_pytorch_can_be_imported_after_tegula():
    subprocess.run([sys.executable, "-c", "import tegula, torch"], check=True)


def test_explain_takes_a_layer_s_weight():
    assert "problem" in tegula.explain(tensor(4, 8), small_model()[0].weight.t())


def test_a_negated_view_keeps_its_sign():
    a = tensor(4, 4)
    assert_equal(tegula.matmul(torch._neg_view(a), a), -a @ a)


def test_autograd_notices_a_write_to_out():
    a, saved = tensor(4, 4), tensor(4, 4)
    loss = (tensor(4, 4).requires_grad_() * saved).sum()
    tegula.matmul(a, a, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@needs_gpu
def test_cuda_graphs_streams_and_devices(all_on_tegula):
    stock = small_model("cuda").requires_grad_(False)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    x = tensor(16, 8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        y = patched(x)
    x.copy_(tensor(16, 8, seed=1))
    graph.replay()
    assert_equal(y, stock(x))

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**7)
        late = x + 1
    product = tegula.matmul(late, late.t(), stream=stream)
    stream.synchronize()
    assert_equal(product, late @ late.t())
    with pytest.raises(ValueError, match="on cuda:0, b is .* in host memory"):
        tegula.matmul(x, x.t().cpu())


def check_tensor_parallel(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import parallel
    from torch.distributed.tensor.debug import CommDebugMode

    stock = small_model()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    sharded = parallel.parallelize_module(
        tegula.torch.patch(copy.deepcopy(stock)), init_device_mesh("cpu", (2,)), plan
    )
    x = tensor(3, 5, 8)
    assert runs_on_tegula(sharded(x))
    with CommDebugMode() as communication:
        y, (grad_x, *grads) = results(sharded, x)
    # One sum of the output, and one of the input's gradient.
    assert communication.get_total_counts() == 2, communication.get_comm_counts()
    assert_equal((y + 0, (grad_x + 0, *(g.full_tensor() for g in grads))), results(stock, x))


def test_column_and_row_parallel_layers_on_two_ranks(tmp_path):
    on_two_ranks(check_tensor_parallel, tmp_path)
