"""A patched model behaves as the stock one under every feature of PyTorch."""

import copy
import io
import os
import random

import pytest
import tegula
from torch_cases import (
    BACKENDS,
    assert_equal,
    on_each_device,
    runs_on_tegula,
    small_model,
    tensor,
    torch,
)

import tegula.torch  # isort: skip

pytestmark = pytest.mark.usefixtures("all_on_tegula")

nn, func, forward_ad = torch.nn, torch.func, torch.autograd.forward_ad
functional = nn.functional


def pair(model):
    return model, tegula.torch.patch(copy.deepcopy(model))


def gradients(model, x, y, **keywords):
    leaves = [leaf for leaf in (x, *model.parameters()) if leaf.requires_grad]
    return torch.autograd.grad(y.square().sum(), leaves, allow_unused=True, **keywords)


# Each feature takes a model and its input, and gives tensors or numbers to compare.


def backward(model, x):
    y = model(x)
    return y, gradients(model, x, y)


def double_backward(model, x):
    return gradients(model, x, gradients(model, x, model(x), create_graph=True)[0])


def input_changed_afterwards(model, x):
    rows = x.reshape(-1, x.shape[-1]).repeat(2, 1)
    apart = torch.stack((rows, 2 * rows, 3 * rows)).transpose(0, 1)
    y = model(apart)
    apart.add_(1)
    return gradients(model, x, y)


class WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, y):
        return y.clone()

    @staticmethod
    def backward(ctx, grad):
        return None


def absent_gradient(model, x):
    return [grad is None for grad in gradients(model, x, WithoutGradient.apply(model(x)))]


def inference(model, x):
    with torch.inference_mode():
        return model(x)


def checkpointed(model, x):
    return gradients(model, x, torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False))


def checkpointed_reentrantly(model, x):
    model.zero_grad()
    torch.utils.checkpoint.checkpoint(model, x, use_reentrant=True).sum().backward()
    # Under autocast, PyTorch 2.10 itself loses them, and then there is nothing to compare with.
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
    return [parameter.grad for parameter in model.parameters()]


def hooked(model, x):
    seen = []
    for layer in model.modules():
        layer.register_forward_hook(lambda _, __, y: seen.append(y) or 2 * y)
    return backward(model, x), seen


def offloaded(model, x):
    with torch.autograd.graph.save_on_cpu():
        return backward(model, x)


def dual(model, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x + 1))))


def batched_gradients(model, x):
    y = model(x)
    return torch.autograd.grad(y, x, torch.stack([y, -y]).detach(), is_grads_batched=True)


def zero_gradient(model, x):
    return gradients(model, x, torch.cat([model(x), model(x)], -1).sgn())


def per_sample_gradients(model, x):
    def loss(parameters, x):
        return func.functional_call(model, parameters, (x,)).sum()

    samples = torch.stack([x, x + 1])
    return func.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), samples)


def counted(model, x):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    return counter.get_total_flops()


def with_function_mode(model, x):
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return 2 * result if function is functional.linear else result

    with Doubling():
        return model(x)


def made_fx(model, x):
    return torch.fx.experimental.proxy_tensor.make_fx(model)(x)(x + 1)


def compiled(model, x):
    torch.compiler.reset()
    y = torch.compile(model, backend=BACKENDS[x.device.type], fullgraph=True)(x)
    return y, gradients(model, x, y)


def compiled_with_function_mode(model, x):
    torch.compiler.reset()
    return with_function_mode(torch.compile(model, backend="eager"), x)


def compiled_jvp(model, x):
    torch.compiler.reset()
    return torch.compile(lambda x: func.jvp(model, (x,), (x,)), backend="aot_eager")(x.detach())


def exported(model, x):
    program = torch.export.export(model, (x,))
    return program.module()(x + 1), program.graph_module.code.count("ops.tegula")


def saved_and_loaded(model, x):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x)


FEATURES = {
    **{
        feature.__name__: feature
        for feature in (backward, double_backward, inference, checkpointed, hooked, offloaded)
        + (checkpointed_reentrantly, dual, batched_gradients, zero_gradient, per_sample_gradients)
        + (counted, with_function_mode, made_fx, compiled, compiled_jvp, exported, saved_and_loaded)
        + (compiled_with_function_mode, input_changed_afterwards, absent_gradient)
    },
    "jvp": lambda model, x: func.jvp(model, (x,), (x + 1,)),
    "jacfwd": lambda model, x: func.jacfwd(model)(x),
    "jacrev": lambda model, x: func.jacrev(model)(x),
    "hessian": lambda model, x: func.hessian(lambda x: model(x).square().sum())(x),
    "functionalized": lambda model, x: func.functionalize(model)(x),
    "traced": lambda model, x: torch.jit.trace(model, x)(x + 1),
    "scripted": lambda model, x: torch.jit.script(model)(x),
    "symbolic": lambda model, x: torch.fx.symbolic_trace(model)(x),
}


def llama_mlp(width=8):
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    config = llama.LlamaConfig(hidden_size=width, intermediate_size=12, num_attention_heads=1)
    return llama.LlamaMLP(config)


def phi3_mlp(width=8):
    phi3 = pytest.importorskip("transformers.models.phi3.modeling_phi3")
    config = phi3.Phi3Config(hidden_size=width, intermediate_size=12, num_attention_heads=1)
    return phi3.Phi3MLP(config)


def drawn_model(draw, width):
    def linear(inputs, outputs):
        return nn.Linear(inputs, outputs, bias=draw.random() < 0.7)

    kind = draw.choice(["one", "two", "tied", "frozen", "normed", "gated", "conv1d"])
    if kind == "gated":
        return llama_mlp(width) if width == 8 else phi3_mlp(width)
    if kind == "conv1d":
        return pytest.importorskip("transformers.pytorch_utils").Conv1D(5, width)
    if kind == "one":
        return linear(width, draw.choice([1, 7]))
    model = nn.Sequential(linear(width, width), nn.Tanh(), linear(width, width))
    if kind == "tied":
        model[2].weight = model[0].weight
    model[0].requires_grad_(kind != "frozen")
    return nn.Sequential(nn.LayerNorm(width), model) if kind == "normed" else model


def outcome(feature, model, x, under_autocast):
    with torch.autocast(x.device.type, torch.bfloat16, enabled=under_autocast):
        return FEATURES[feature](model, x.detach().requires_grad_())


@on_each_device
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("feature", FEATURES)
def test_patched_equals_stock(feature, device):
    draw = random.Random(f"{feature}{os.environ.get('TEGULA_TEST_SEED', '')}")
    rounds = int(os.environ.get("TEGULA_TEST_COUNT", 2 if "compiled" in feature else 8))
    compared = 0
    for _ in range(20 * rounds):
        torch.manual_seed(draw.getrandbits(31))
        width, under_autocast = draw.choice([3, 8]), draw.random() < 0.3
        dtype = torch.float32 if under_autocast else draw.choice([torch.float32, torch.float64])
        stock, patched = pair(drawn_model(draw, width).to(device, dtype))
        x = torch.randn(*draw.choice([(), (1,), (4,), (2, 3)]), width, device=device, dtype=dtype)
        if x.ndim > 1 and draw.random() < 0.3:
            x = x.mT.contiguous().mT
        try:
            expected = outcome(feature, stock, x, under_autocast)
        except Exception:  # PyTorch itself does not have this combination
            continue
        tolerance = 0.1 if under_autocast else 1e-4 if dtype is torch.float32 else 1e-11
        torch.testing.assert_close(
            outcome(feature, patched, x, under_autocast),
            expected,
            rtol=tolerance,
            atol=tolerance,
            msg=lambda text: f"{stock}, {tuple(x.shape)}, autocast {under_autocast}: {text}",  # noqa: B023
        )
        if (compared := compared + 1) == rounds:
            return
    pytest.fail(f"the stock model took only {compared} of the drawn cases")


@on_each_device
@pytest.mark.parametrize("make", [llama_mlp, phi3_mlp])
def test_a_backward_pass_under_autocast_keeps_the_type_of_the_forward_one(make, device):
    torch.manual_seed(0)
    stock, patched = pair(make().to(device, torch.float16))
    x = torch.randn(4, 8, dtype=torch.float16, device=device, requires_grad=True)
    expected, y = double_backward(stock, x), patched(x)
    with torch.autocast(device, torch.bfloat16):
        found = gradients(patched, x, gradients(patched, x, y, create_graph=True)[0])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).float().norm() <= 2**-8 * theirs.float().norm()


def test_plain_layers_do_run_on_tegula():
    x = tensor(4, 8, dtype=torch.float32)
    for model in (small_model(dtype=torch.float32), llama_mlp(), phi3_mlp()):
        model = tegula.torch.patch(model)
        with torch.device("cpu"), torch.autocast("cpu"):
            assert runs_on_tegula(model(x))


class Doubled(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        return 2 * result.as_subclass(torch.Tensor) if function is functional.linear else result


def misaligned(x):
    memory = bytearray(b"\0" + x.detach().numpy().tobytes())
    return torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape)


def quantised(layer):
    quantization = pytest.importorskip("torchao.quantization")
    quantization.quantize_(layer, quantization.Int8WeightOnlyConfig())


ODD_LAYERS = {
    "subclass": lambda layer: setattr(
        layer, "weight", nn.Parameter(layer.weight.as_subclass(Doubled))
    ),
    "misaligned": lambda layer: setattr(layer.weight, "data", misaligned(layer.weight)),
    "wide bias": lambda layer: setattr(layer.bias, "data", layer.bias.data[None]),
    "complex": lambda layer: layer.to(torch.complex64),
    "torchao": quantised,
    "spectral": lambda layer: (
        torch.manual_seed(0),
        nn.utils.parametrizations.spectral_norm(layer),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ODD_LAYERS)
def test_an_odd_layer_gives_the_stock_result(name):
    results = []
    for layer in pair(nn.Linear(8, 8)):
        ODD_LAYERS[name](layer)
        results.append(layer(tensor(4, 8, dtype=layer.bias.dtype)))
    torch.testing.assert_close(*results)


@pytest.mark.filterwarnings("ignore")
def test_odd_inputs_give_the_stock_result_or_error():
    stock, patched = pair(small_model(dtype=torch.float32)[0])
    rows = [tensor(n, 8, dtype=torch.float32) for n in (2, 3)]
    for layout in (torch.strided, torch.jagged):
        x = torch.nested.nested_tensor(rows, layout=layout)
        assert_equal(patched(x).unbind(), stock(x).unbind())
    for x in (rows[0].to_sparse(), misaligned(rows[0]), rows[0]._neg_view()):
        assert_equal(patched(x), stock(x))
    for x in (tensor(4, 7, dtype=torch.float32), tensor(4, 8)):
        with pytest.raises(RuntimeError, match="mat1 and mat2|same dtype"):
            patched(x)


@pytest.mark.parametrize("before_patch", [False, True])
def test_a_replaced_forward_is_used(monkeypatch, before_patch):
    mlp, x = llama_mlp(), tensor(4, 8, dtype=torch.float32)
    for target, name in [
        (type(mlp), "forward"),
        (type(mlp.act_fn), "forward"),
        (nn.Linear, "forward"),
        (functional, "linear"),
    ]:
        patched = None if before_patch else pair(mlp)[1]
        with monkeypatch.context() as change:
            old = getattr(target, name)
            change.setattr(target, name, lambda *arguments, old=old: old(*arguments) + 1)
            torch.testing.assert_close((patched or pair(mlp)[1])(x), mlp(x))


def test_patch_takes_effect_under_accelerates_hooks():
    hooks = pytest.importorskip("accelerate.hooks")
    model, x = small_model(), tensor(4, 8)
    expected = model(x)
    hooks.attach_align_device_hook(model, execution_device="cpu")
    y = tegula.torch.patch(model)(x)
    assert runs_on_tegula(y)
    assert_equal(y, expected)
    hooks.remove_hook_from_submodules(model)
    assert runs_on_tegula(model(x))


@pytest.mark.filterwarnings("ignore")
def test_the_plain_product_is_right_or_refused_by_name():
    a, w = tensor(4, 8), tensor(72, 8)
    with forward_ad.dual_level(), pytest.raises(ValueError, match="a, .* tangent"):
        tegula.matmul(forward_ad.make_dual(a, a + 1), w.T)
    for transformed in (func.vmap(tegula.matmul, (0, None)), func.functionalize(tegula.matmul)):
        with pytest.raises(ValueError, match="a, .* no plain strided memory|a, .* storage"):
            transformed(a, w.T)
    for trace in (
        torch.fx.experimental.proxy_tensor.make_fx(lambda a: tegula.matmul(a, w.T)),
        lambda a: torch.jit.trace(lambda a: tegula.matmul(a, w.T), a),
    ):
        with pytest.raises(TypeError, match="cannot be traced"):
            trace(a)
    offsets = torch.tensor([4], dtype=torch.int32)
    with pytest.raises(TypeError, match="no forward-mode"):
        func.jvp(lambda a: tegula.torch.grouped_matmul(a, w.T[None], offsets), (a,), (a,))

    assert_equal(
        torch.compile(lambda a: tegula.matmul(a + 1, w.T), backend="aot_eager")(a), (a + 1) @ w.T
    )
    assert_equal(tegula.matmul(misaligned(a), w.T), a @ w.T)
    assert not tegula.matmul(torch._efficientzerotensor((4, 8), dtype=a.dtype), w.T).any()
    for size in (1100, 0):
        whole = w.clone()
        view = whole[64:].T
        whole.untyped_storage().resize_(size)
        with pytest.raises(ValueError, match="b, .* needs 1152 bytes of its storage"):
            tegula.matmul(a, view)
