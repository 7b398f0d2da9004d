"""The expert layer, against transformers' own."""

import copy
import subprocess
import sys
from functools import partial, wraps

import pytest
from checkpoints import EXPERTS, tiny_model
from torch_cases import (
    BACKENDS,
    assert_equal,
    capture,
    needs_gpu,
    on_each_device,
    on_two_ranks,
    runs_on_tegula,
    torch,
)

import tegula.torch  # isort: skip
from tegula import _clamped_swiglu  # isort: skip
from tegula._frameworks import framework_of  # isort: skip

pytestmark = pytest.mark.usefixtures("all_on_tegula")


def layer_of(model):
    return model.model.layers[0].mlp.experts


def inputs(device, tokens=37):
    torch.manual_seed(1)
    choices = torch.rand(tokens, 3).argsort(1)[:, :2]
    return (
        torch.randn(tokens, 64).bfloat16().to(device),
        choices.to(device),
        torch.rand(tokens, 2).bfloat16().to(device),
    )


def results(layer, x, choices, weights, run=None):
    dtype = layer.down_proj.dtype if layer.down_proj.is_floating_point() else x.dtype
    leaves = [x.to(dtype).detach().requires_grad_(), weights.to(dtype).detach().requires_grad_()]
    y = (layer if run is None else run)(leaves[0], choices, leaves[1])
    leaves += [weight for weight in layer.parameters() if weight.requires_grad]
    return y, *torch.autograd.grad(y, leaves, x.flip(1).to(dtype))


def eager(model):
    model = copy.deepcopy(model)
    model.set_experts_implementation("eager")
    return model


def assert_no_worse(found, stock, exact, factor=1.1):
    for ours, theirs, truth in zip(found, stock, exact, strict=False):
        assert (ours.double() - truth).norm() <= factor * (theirs.double() - truth).norm()


@on_each_device
@pytest.mark.parametrize("kind", EXPERTS)
def test_both_passes_err_no_more_than_stock(kind, device):
    model, given = tiny_model(kind).to(device), inputs(device, 700)
    stock, exact = (
        results(layer_of(eager(model).to(dtype)), *given)
        for dtype in (torch.bfloat16, torch.float64)
    )
    layer = layer_of(tegula.torch.patch(model))
    found = results(layer, *given)
    assert runs_on_tegula(found[0])
    assert_no_worse(found, stock, exact)
    assert_equal(results(layer, *given), found)
    with torch.no_grad():
        assert_no_worse([layer(*given)], stock, exact)
        assert layer(*inputs(device, 0)).shape == (0, 64)
    assert not runs_on_tegula(results(layer_of(tegula.torch.unpatch(model)), *given)[0])


@on_each_device
@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
def test_packed_experts_pass_gradients_on(kind, device):
    model, given = tegula.torch.patch(tiny_model(kind).to(device), weights="mxfp4"), inputs(device)
    floats = eager(tegula.torch.unpatch(copy.deepcopy(model)))
    stock, exact = (
        results(layer_of(floats.to(dtype)), *given) for dtype in (torch.bfloat16, torch.float64)
    )
    # The input's gradient is a sum of two rounded products, where stock has one product.
    assert_no_worse(results(layer_of(model), *given)[:3], stock, exact, 1.25)


@pytest.mark.parametrize("weights", [None, "mxfp4"])
def test_checkpointing_changes_no_gradient(weights):
    layer = layer_of(tegula.torch.patch(tiny_model("gpt_oss"), weights=weights))
    run = partial(torch.utils.checkpoint.checkpoint, layer, use_reentrant=False)
    assert_equal(results(layer, *inputs("cpu"), run), results(layer, *inputs("cpu")))


@on_each_device
@pytest.mark.parametrize("index_type", [torch.int32, torch.int64])
def test_the_one_call_gives_the_bits_of_the_steps(device, index_type, monkeypatch):
    layer = layer_of(tegula.torch.patch(tiny_model("mixtral").to(device)))
    x, choices, weights = inputs(device)
    choices = choices.masked_fill(choices == 1, -1).to(index_type)
    given = x.T.contiguous().T, choices.T.contiguous().T, weights.float()
    with torch.no_grad():
        with monkeypatch.context() as patch:
            patch.setattr("tegula._torch_mixture.route", None)
            at_once = layer(*given)
        monkeypatch.setattr(framework_of("x", x), "experts_shortcut", lambda *_: None)
        assert_equal(at_once, layer(*given))


@on_each_device
@pytest.mark.parametrize("learned", ["x weights first down", "x", "weights", "first", "down"])
@pytest.mark.parametrize(("tokens", "k", "is_by_columns"), [(37, 2, False), (1, 1, True)])
def test_each_operator_in_training_is_one_native_call(
    device, learned, tokens, k, is_by_columns, monkeypatch
):
    layer = layer_of(tegula.torch.patch(tiny_model("mixtral").to(device)))
    x, choices, weights = inputs(device, tokens)
    choices, weights = choices[:, :k].masked_fill(choices[:, :k] == 1, -1), weights[:, :k].float()
    for weight in layer.parameters() if is_by_columns else ():
        weight.data = weight.mT.contiguous().mT
    named = {"x": x, "weights": weights, "first": layer.gate_up_proj, "down": layer.down_proj}
    for name, tensor in named.items():
        tensor.requires_grad_(name in learned.split())

    def both_passes():
        y, leaves = layer(x, choices, weights), [named[name] for name in learned.split()]
        return y, *torch.autograd.grad(y, leaves, x.detach().flip(1))

    with monkeypatch.context() as without:
        declining = (lambda *_: None,) * 3
        without.setattr(framework_of("x", x), "expert_training_shortcuts", declining)
        in_steps = both_passes()
    # Without waiting, it can run only the kernels that the steps have asked for.
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: False)
    monkeypatch.setattr("tegula._torch_offered.attempt", None)
    monkeypatch.setattr("tegula._torch_offered.attempt_small", None)
    at_once = both_passes()
    assert_equal(at_once, in_steps)
    assert [y.stride() for y in at_once] == [y.stride() for y in in_steps]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("tokens", [1, None])
@on_each_device
def test_gpt_oss_takes_one_call_once_its_gate_is_loaded(device, dtype, tokens, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_80")
    layer = layer_of(tegula.torch.patch(tiny_model("gpt_oss").to(device, dtype)))
    x, choices, weights = (y[:tokens] for y in inputs(device))
    given = x.to(dtype), choices.masked_fill(choices == 1, -1), weights.to(dtype)
    with torch.no_grad():
        layer.gate_up_proj_bias.normal_(), layer.down_proj_bias.normal_()
        with monkeypatch.context() as patch:
            patch.setattr(framework_of("x", x), "experts_shortcut", lambda *_: None)
            in_steps = layer(*given)
        monkeypatch.setattr("tegula._experts.route", None)
        monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: False)
        assert_equal(layer(*given), in_steps)


@pytest.mark.parametrize(("value", "weight", "down"), [(180, 2.5, 2**-10), (2**-6, 2**-13, 16)])
def test_routing_weights_keep_f16_in_range(value, weight, down):
    model = tiny_model("mixtral").half()
    with torch.no_grad():
        layer_of(model).gate_up_proj.fill_(1 / 64), layer_of(model).down_proj.fill_(down)
    x = torch.full((1, 64), value, dtype=torch.float16)
    given = x, torch.tensor([[1]]), torch.full((1, 1), weight, dtype=torch.float16)
    expected = layer_of(eager(model))(*given)
    assert expected.isfinite().all() and expected.all()
    torch.testing.assert_close(
        layer_of(tegula.torch.patch(model))(*given), expected, atol=0, rtol=0.01
    )


@on_each_device
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("width", [1, 45, 2880])
def test_the_clamped_gate_is_rounded_once(dtype, width, device, monkeypatch):
    layer = layer_of(tiny_model("gpt_oss"))
    sums = (6 * torch.randn(5, 2 * width, device=device)).to(dtype)
    sums[0, 0], sums[1, 1], sums[2, :2], sums[3, 1] = torch.nan, torch.nan, torch.inf, -torch.inf
    expected = layer._apply_gate(sums.double()).to(dtype)
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_80")
    monkeypatch.setattr(_clamped_swiglu, "by_pytorch", None)
    found = _clamped_swiglu.of_alternating(layer.alpha, layer.limit, sums)
    precision = torch.finfo(dtype)
    rtol, atol = max(precision.eps, 4e-6), precision.tiny * precision.eps
    torch.testing.assert_close(found, expected, rtol=rtol, atol=atol, equal_nan=True)


@on_each_device
def test_gpt_oss_infers_with_the_gates_own_kernel(device, monkeypatch):
    model, given = tiny_model("gpt_oss").to(device), inputs(device)
    stock, exact = (
        results(layer_of(eager(model).to(dtype)), *given)
        for dtype in (torch.bfloat16, torch.float64)
    )
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_80")
    monkeypatch.setattr(_clamped_swiglu, "by_pytorch", None)
    with torch.no_grad():
        assert_no_worse([layer_of(tegula.torch.patch(model))(*given)], stock, exact)


@pytest.mark.parametrize("weights", [None, "mxfp4"])
@pytest.mark.parametrize("change", ["wrapped", "learned", "negative"])
def test_a_changed_gate_is_followed(change, weights, monkeypatch):
    model = tegula.torch.patch(tiny_model("gpt_oss"), weights=weights)
    ours, theirs = layer_of(model), layer_of(eager(tegula.torch.unpatch(copy.deepcopy(model))))
    if change == "wrapped":
        own = type(theirs)._apply_gate
        monkeypatch.setattr(type(theirs), "_apply_gate", wraps(own)(lambda *given: 2 * own(*given)))
    for layer in (ours, theirs):
        if change == "learned":
            layer.alpha = torch.nn.Parameter(torch.full((96,), 1.5).bfloat16())
        if change == "negative":
            layer.limit = -1.0
    found, expected = (layer(*inputs("cpu")) for layer in (ours, theirs))
    assert (found - expected).norm() <= 2**-6 * expected.norm()
    if change == "learned":
        (found,) = torch.autograd.grad(found.sum(), ours.alpha)
        (expected,) = torch.autograd.grad(expected.sum(), theirs.alpha)
        assert (found - expected).norm() <= 2**-4 * expected.norm()


@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
@pytest.mark.parametrize(("weights", "error"), [(None, IndexError), ("mxfp4", ValueError)])
def test_more_choices_than_tokens_are_refused(kind, weights, error):
    layer = layer_of(tegula.torch.patch(eager(tiny_model(kind)), weights=weights))
    x, choices, factors = inputs("cpu")
    with pytest.raises(error), torch.no_grad():
        layer(x[:3], choices, factors)


def test_experts_have_second_and_batched_derivatives():
    def second(layer):
        x, choices, weights = inputs("cpu", 5)
        leaves = [x.double().requires_grad_(), weights.double().requires_grad_()]
        y = layer(leaves[0], choices, leaves[1])
        leaves += layer.parameters()
        twice = torch.stack((y, 2 - y)).detach()
        batched = torch.autograd.grad(y, leaves, twice, retain_graph=True, is_grads_batched=True)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return batched, torch.autograd.grad(sum(grad.square().sum() for grad in first), leaves)

    model = tiny_model("mixtral").double()
    expected = second(layer_of(eager(model)))
    torch.testing.assert_close(second(layer_of(tegula.torch.patch(model))), expected)


def test_a_choice_of_no_expert_adds_nothing():
    layer = layer_of(tegula.torch.patch(tiny_model("mixtral")))
    x, choices, weights = inputs("cpu")
    absent = choices == 1
    y, grad_x, grad_weights, *rest = results(layer, x, choices.masked_fill(absent, 3), weights)
    muted = results(layer, x, choices, weights.masked_fill(absent, 0))
    assert_equal((y, grad_x, *rest), (*muted[:2], *muted[3:]))
    assert_equal(grad_weights, muted[2].masked_fill(absent, 0))


@on_each_device
@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
@pytest.mark.parametrize(
    ("dtype", "weights"), [(torch.bfloat16, None), (torch.float64, None), (torch.float16, "int4")]
)
def test_pytorch_stands_in_for_every_kernel(kind, dtype, weights, device, lose_kernels):
    layer = layer_of(tegula.torch.patch(tiny_model(kind, dtype).to(device), weights=weights))
    x, choices, factors = inputs(device)
    # One expert gets no token, and some choices name none.
    given = x.to(dtype), choices.masked_fill(choices == 1, 9), factors.to(dtype)

    def all_results():
        with torch.no_grad():
            inferred = layer(*given)
            assert layer(*(part[:0] for part in given)).shape == (0, 64)
        return inferred, *results(layer, *given)

    expected = all_results()
    lose_kernels()
    for ours, theirs in zip(expected, all_results(), strict=True):
        assert (ours - theirs).norm() <= 4 * torch.finfo(dtype).eps * ours.norm()


@on_each_device
def test_the_stand_ins_fit_a_compiled_graph(device, lose_kernels):
    layer, given = layer_of(tegula.torch.patch(tiny_model("mixtral").to(device))), inputs(device)
    expected = results(layer, *given)
    lose_kernels()
    compiled = torch.compile(layer, fullgraph=True, backend=BACKENDS[device])
    for ours, theirs in zip(expected, results(layer, *given, compiled), strict=True):
        assert (ours - theirs).norm() <= 2**-6 * ours.norm()


@on_each_device
@pytest.mark.parametrize("weights", [None, "int4"])
def test_it_compiles_into_one_graph(device, weights):
    layer = layer_of(tegula.torch.patch(tiny_model("qwen3_moe").to(device), weights=weights))
    compiled = torch.compile(layer, fullgraph=True, backend=BACKENDS[device])
    given = inputs(device)
    for found, expected in zip(
        results(layer, *given, compiled), results(layer, *given), strict=True
    ):
        assert (found - expected).norm() <= 2**-6 * expected.norm()


@needs_gpu
@pytest.mark.parametrize("weights", [None, "mxfp4"])
def test_a_cuda_graph_follows_new_choices(weights):
    layer = layer_of(tegula.torch.patch(tiny_model("gpt_oss").cuda(), weights=weights))
    x, choices, factors = inputs("cuda")
    with torch.no_grad():
        layer(x, choices, factors)
        with capture(graph := torch.cuda.CUDAGraph()):
            y = layer(x, choices, factors)
        choices.copy_(choices.flip(0))
        graph.replay()
        assert_equal(y, layer(x, choices, factors))


def check_fully_sharded(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    stock = eager(tiny_model("mixtral", torch.float32))
    sharded = tegula.torch.patch(copy.deepcopy(stock), fuse_loss=True)
    mesh = init_device_mesh("cpu", (2,))
    for part in (*sharded.model.layers, sharded):
        fully_shard(part, mesh=mesh)
    ran = []
    layer_of(sharded).register_forward_hook(lambda layer, x, y: ran.append(runs_on_tegula(y)))
    ids = torch.randint(32, (2, 11))
    for model, own in ((stock, ids), (sharded, ids[rank : rank + 1])):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            outputs = model(own, labels=own)
            outputs.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    assert ran == [True, True]
    assert outputs.logits is None
    trained = [weight.full_tensor() for weight in sharded.parameters()]
    torch.testing.assert_close(trained, list(stock.parameters()))


def test_a_patched_mixture_trains_under_fsdp2_on_two_ranks(tmp_path):
    on_two_ranks(check_fully_sharded, tmp_path)


def test_the_backend_has_its_name_if_tegula_is_imported_first():
    program = """
import tegula.torch, torch, transformers
config = transformers.MixtralConfig(hidden_size=64, intermediate_size=32, num_hidden_layers=1)
model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="tegula")
assert model(torch.ones(1, 3).long()).logits.isfinite().all()"""
    subprocess.run([sys.executable, "-c", program], check=True)
