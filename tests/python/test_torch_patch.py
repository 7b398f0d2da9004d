"""`tegula.torch.patch` against the models that it was given."""

import copy
import pickle
import types

import pytest
from torch_cases import (
    BACKENDS,
    assert_equal,
    on_each_device,
    pytorchs_products,
    results,
    runs_on_tegula,
    small_model,
    tensor,
)

torch = pytest.importorskip("torch")

import tegula.torch  # noqa: E402
from tegula._frameworks import framework_of  # noqa: E402

pytestmark = pytest.mark.usefixtures("all_on_tegula")


@on_each_device
@pytest.mark.parametrize("mode", ["eager", "autocast", "compiled", "compiled autocast"])
def test_a_patched_model_matches(device, mode):
    dtype = torch.float32 if "autocast" in mode else torch.float16
    stock = small_model(device, dtype)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    run = None
    if "compiled" in mode:
        torch.compiler.reset()
        run = torch.compile(patched, fullgraph=True, backend=BACKENDS[device])
    for batch in (2, 3):  # the second makes torch.compile trace with symbolic sizes
        x = tensor(batch, 5, 8, device=device, dtype=dtype)
        with torch.autocast(device, torch.float16, enabled="autocast" in mode):
            assert_equal(results(patched, x, run), results(stock, x))


def test_frozen_layers_and_inference_mode():
    stock = small_model().requires_grad_(False)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    x = tensor(5, 8).requires_grad_()
    assert_equal(*(torch.autograd.grad(model(x).sum(), x) for model in (patched, stock)))
    trainable = tegula.torch.patch(small_model())
    with torch.inference_mode():
        assert_equal(trainable(x), stock(x))
    assert trainable.to("meta")(x.to("meta")).shape == (5, 8)


def test_patch_keeps_parameters_ties_hooks_and_subclasses():
    class Own(torch.nn.Linear):
        pass

    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), Own(4, 4), torch.nn.Linear(4, 9)).half()
    model[2].weight = model[0].weight
    calls = []
    model[2].register_forward_hook(lambda *_: calls.append(1))
    before = model.state_dict(keep_vars=True)

    assert tegula.torch.patch(model) is model

    assert [type(layer) for layer in model[1:]] == [Own, tegula.torch.Linear]
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[name] is before[name] for name in before)
    model(torch.arange(3))
    assert calls == [1]


@on_each_device
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_patched_models_of_transformers_match_within_rounding(device, kind):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 257}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=160, **sizes)
    torch.manual_seed(0)
    stock = transformers.AutoModelForCausalLM.from_config(config).to(device, torch.bfloat16).eval()
    patched = tegula.torch.patch(copy.deepcopy(stock))
    layers = torch.nn.Linear, transformers.pytorch_utils.Conv1D
    assert not any(type(module) in layers for module in patched.modules())
    tokens = torch.randint(257, (2, 24), device=device)

    def outputs(model):
        result = model(tokens, labels=tokens)
        grads = torch.autograd.grad(result.loss, list(model.parameters()))
        return result.logits.float(), torch.cat([grad.flatten() for grad in grads]).float()

    in_float32 = outputs(copy.deepcopy(stock).float())
    for ours, theirs, exact in zip(outputs(patched), outputs(stock), in_float32, strict=True):
        assert (ours - exact).norm() <= 1.25 * (theirs - exact).norm()


def small_mlp(kind, device="cpu"):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=1, num_key_value_heads=2, vocab_size=128, pad_token_id=0, **sizes
    )
    return transformers.AutoModel.from_config(config).layers[0].mlp.to(device, torch.float64)


def is_fused(mlp, x):
    """Only a product that is not fused goes through the activation's own operator."""
    with torch.autograd.profiler.profile() as profile:
        mlp(x)
    activations = "aten::silu", "aten::gelu", "aten::tanh"
    return not any(event.name in activations for event in profile.function_events)


@pytest.mark.parametrize(
    "kind",
    ["gemma", "gemma2", "gemma3_text", "llama", "mistral", "qwen2", "qwen3", "olmo2", "phi3"],
)
def test_patch_fuses_a_gated_mlp(kind):
    stock = small_mlp(kind)
    patched = pickle.loads(pickle.dumps(tegula.torch.patch(copy.deepcopy(stock))))
    x = tensor(2, 3, 16, dtype=torch.float64)
    assert isinstance(patched, type(stock)) and is_fused(patched, x) and not is_fused(stock, x)
    assert not pytorchs_products(lambda: results(patched, x))
    torch.testing.assert_close(results(patched, x), results(stock, x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "name", "others"),
    [
        ("lfm2", "Lfm2MLP", ()),  # calls F.silu
        ("modernbert", "ModernBertMLP", ()),  # has the exact GELU, and a dropout
        ("moonshine", "MoonshineDecoderMLP", ("gelu_new",)),  # gates by the second half
    ],
)
def test_patch_fuses_other_spellings(family, name, others):
    module = pytest.importorskip(f"transformers.models.{family}.modeling_{family}")
    sizes = {"hidden_size": 16, "intermediate_size": 24}
    flags = {"block_auto_adjust_ff_dim": False, "mlp_bias": False, "mlp_dropout": 0.0}
    config = types.SimpleNamespace(**sizes, **flags, hidden_activation="gelu")
    stock = getattr(module, name)(config, *others).double()
    for layer in stock.children():
        layer.bias = None
    patched, x = tegula.torch.patch(copy.deepcopy(stock)), tensor(3, 16, dtype=torch.float64)
    assert "one kernel" in tegula.torch.report(patched) and is_fused(patched, x)
    torch.testing.assert_close(results(patched, x), results(stock, x))
    torch.testing.assert_close(torch.jit.script(patched)(x), stock(x))


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "phi3"])
def test_a_fused_mlp_compiles(device, kind):
    stock = small_mlp(kind, device)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    torch.compiler.reset()
    run = torch.compile(patched, fullgraph=True, backend=BACKENDS[device])
    x = tensor(2, 3, 16, device=device, dtype=torch.float64)
    torch.testing.assert_close(results(patched, x, run), results(stock, x))
    assert not pytorchs_products(lambda: results(patched, x, run))


@pytest.mark.parametrize(
    "change",
    [
        lambda mlp: mlp.up_proj.register_forward_hook(lambda _, __, y: y + 1),
        lambda mlp: mlp.gate_proj.register_full_backward_hook(lambda _, grads, __: (-grads[0],)),
        lambda mlp: mlp.act_fn.register_forward_pre_hook(lambda _, inputs: 2 * inputs[0]),
        lambda mlp: setattr(mlp, "act_fn", torch.nn.Tanh()),
        lambda mlp: setattr(mlp, "gate_proj", torch.nn.Sequential(mlp.gate_proj, torch.nn.Tanh())),
        lambda mlp: setattr(mlp.up_proj, "bias", torch.nn.Parameter(torch.ones(24).double())),
        lambda mlp: setattr(mlp.up_proj, "forward", lambda x: x @ mlp.up_proj.weight.T + 1),
        lambda mlp: mlp.down_proj.register_forward_pre_hook(lambda _, inputs: 2 * inputs[0]),
        lambda mlp: setattr(mlp.down_proj, "bias", torch.nn.Parameter(torch.ones(16).double())),
        lambda mlp: setattr(mlp, "down_proj", torch.nn.Sequential(mlp.down_proj, torch.nn.Tanh())),
    ],
)
def test_a_fused_mlp_follows_later_changes_to_its_layers(change):
    stock = small_mlp("llama")
    patched = tegula.torch.patch(copy.deepcopy(stock))
    change(stock), change(patched)
    x = tensor(3, 16, dtype=torch.float64)
    torch.testing.assert_close(results(patched, x), results(stock, x))
    with torch.no_grad():
        torch.testing.assert_close(patched(x), stock(x))


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "phi3", "gemma"])
def test_the_backward_pass_of_an_mlp_is_products_alone(device, kind):
    mlp = tegula.torch.patch(small_mlp(kind, device))
    y = mlp(tensor(3, 16, device=device, dtype=torch.float64).requires_grad_())
    grad = torch.ones_like(y)
    with torch.autograd.profiler.profile() as profile:
        y.backward(grad)
    arithmetic = {"mul", "add", "add_", "cat", "silu", "gelu", "silu_backward", "gelu_backward"}
    assert not {event.name.removeprefix("aten::") for event in profile.function_events} & arithmetic


@pytest.mark.parametrize("kind", ["llama", "phi3"])
@pytest.mark.parametrize("frozen", [(), (0,), (-1,), (0, 1)])
def test_an_mlp_has_second_and_batched_derivatives(kind, frozen):
    def derivatives(mlp):
        for index in frozen:
            list(mlp.parameters())[index].requires_grad_(False)
        x = tensor(3, 16, dtype=torch.float64).requires_grad_()
        leaves = [x, *(weight for weight in mlp.parameters() if weight.requires_grad)]
        y = mlp(x)
        twice = torch.stack((y, 2 - y)).detach()
        batched = torch.autograd.grad(y, leaves, twice, retain_graph=True, is_grads_batched=True)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return batched, torch.autograd.grad(sum(grad.square().sum() for grad in first), leaves)

    stock = small_mlp(kind)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    torch.testing.assert_close(derivatives(patched), derivatives(stock))


@pytest.mark.parametrize("kind", ["llama", "phi3"])
def test_a_frozen_mlp_keeps_no_input_and_gives_no_view(kind):
    def gradient(mlp):
        x = tensor(3, 16, dtype=torch.float64).requires_grad_()
        residual = x * 1
        residual += mlp.requires_grad_(False)(residual)
        assert not mlp(residual)._is_view()
        return torch.autograd.grad(residual.square().sum(), x)

    stock = small_mlp(kind)
    torch.testing.assert_close(gradient(tegula.torch.patch(copy.deepcopy(stock))), gradient(stock))


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "phi3", "gemma"])
@pytest.mark.parametrize("shape", [(16,), (1, 1, 16), (2, 3, 16)])
def test_each_pass_of_an_mlp_is_one_native_call(device, kind, shape, monkeypatch):
    def all_of(mlp):
        with torch.no_grad():
            return mlp(x), results_with_gradients(mlp)

    stock, x = small_mlp(kind, device), tensor(*shape, device=device, dtype=torch.float64)
    patched = tegula.torch.patch(copy.deepcopy(stock))
    results_with_gradients = torch.enable_grad()(lambda mlp: results(mlp, x))
    with monkeypatch.context() as without:
        for name in ("mlp_shortcut", "mlp_gradient_shortcut"):
            without.setattr(framework_of("x", x), name, lambda *_: None)
        one_by_one = all_of(patched)
    monkeypatch.setattr("tegula._torch_offered.attempt", None)
    assert_equal(all_of(patched), one_by_one)
    torch.testing.assert_close(one_by_one, all_of(stock))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[:, :2],
        lambda x: x.transpose(0, 1),
        lambda x: x[:0],
        lambda x: x[0, 0].expand(4, 2, 16),
        lambda x: x.repeat(1, 1, 2)[..., ::2],
        torch._neg_view,
    ],
)
def test_an_mlp_infers_from_any_input(change):
    stock, x = small_mlp("llama"), change(tensor(2, 3, 16, dtype=torch.float64))
    patched = tegula.torch.patch(copy.deepcopy(stock))
    with torch.inference_mode():
        torch.testing.assert_close(patched(x), stock(x), check_stride=True)
        for wrong in (x[..., 1:], x.float()):
            with pytest.raises(RuntimeError):
                patched(wrong)


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        ((3, 16), torch.Tensor.to_sparse),
        ((2, 3, 16), lambda grad: grad.transpose(0, 1).contiguous().transpose(0, 1)),
        ((2, 3, 16), lambda grad: grad[0].expand(2, -1, -1)),
    ],
)
def test_an_mlp_takes_a_gradient_of_any_layout(shape, change):
    def gradients(mlp):
        return torch.autograd.grad(mlp(x), (x, *mlp.parameters()), change(x.detach().flip(-1)))

    stock, x = small_mlp("llama"), tensor(*shape, dtype=torch.float64).requires_grad_()
    torch.testing.assert_close(
        gradients(tegula.torch.patch(copy.deepcopy(stock))), gradients(stock)
    )


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "phi3"])
def test_pytorch_stands_in_for_an_mlp(device, kind, lose_kernels):
    stock, x = small_mlp(kind, device), tensor(3, 16, device=device, dtype=torch.float64)
    lose_kernels()
    patched = tegula.torch.patch(copy.deepcopy(stock))
    torch.testing.assert_close(results(patched, x), results(stock, x))


def test_a_flop_counter_sees_the_backward_pass_of_a_compiled_mlp():
    from torch.utils.flop_counter import FlopCounterMode

    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(hidden_size=32, intermediate_size=48)
    mlp = tegula.torch.patch(transformers.models.llama.modeling_llama.LlamaMLP(config))
    y = torch.compile(mlp, backend="aot_eager")(torch.ones(5, 32, requires_grad=True))
    with FlopCounterMode(display=False) as counter:
        y.backward(torch.ones_like(y))
    assert counter.get_flop_counts()["Global"] == {
        torch.ops.tegula.gated_mlp_gradients: 12 * 5 * 32 * 48
    }


def test_a_hook_on_every_layer_sees_those_of_a_fused_mlp():
    mlp, seen = tegula.torch.patch(small_mlp("llama")), []
    with torch.nn.modules.module.register_module_forward_hook(lambda layer, *_: seen.append(layer)):
        mlp(tensor(3, 16, dtype=torch.float64))
    assert set(seen) == set(mlp.modules())


def test_a_fused_mlp_takes_its_input_by_name_and_loads_from_an_old_pickle():
    stock, x = small_mlp("phi3"), tensor(3, 16, dtype=torch.float64)
    torch.testing.assert_close(tegula.torch.patch(copy.deepcopy(stock))(hidden_states=x), stock(x))
    fused = type(tegula.torch.patch(small_mlp("llama")))
    assert pickle.loads(b"ctegula._transformers\nLlamaMLP\n.") is fused


def test_unpatch_leaves_no_trace():
    conv1d = pytest.importorskip("transformers.pytorch_utils").Conv1D
    model = torch.nn.Sequential(small_mlp("llama"), conv1d(4, 16).double())
    before = [(type(layer), set(vars(layer))) for layer in model.modules()]
    assert tegula.torch.unpatch(tegula.torch.patch(model, precision="tf32x3")) is model
    assert [(type(layer), set(vars(layer))) for layer in model.modules()] == before
    assert b"tegula" not in pickle.dumps(model)


def test_unpatch_reaches_a_layer_that_has_since_got_a_subclass():
    layer, x = tegula.torch.patch(torch.nn.Linear(8, 8)), tensor(4, 8, dtype=torch.float32)
    torch.nn.utils.parametrizations.weight_norm(layer)
    assert not runs_on_tegula(tegula.torch.unpatch(layer)(x))
    assert runs_on_tegula(tegula.torch.patch(layer)(x))


@on_each_device
def test_the_precision_reaches_both_passes(device, monkeypatch):
    asked, x = [], tensor(3, 16, device=device, dtype=torch.float32)
    monkeypatch.setattr(
        "tegula._torch_offered.attempt", lambda *_, precision, **__: asked.append(precision)
    )
    for name in ("mlp_shortcut", "mlp_gradient_shortcut"):
        monkeypatch.setattr(
            framework_of("x", x), name, lambda *given: asked.append(given[-2].precision.name)
        )
    mlp = tegula.torch.patch(small_mlp("llama", device).float(), precision="tf32x3")
    results(mlp, x)
    assert asked == ["tf32x3"] * 11  # three tries of a shortcut, two forward, two for each weight
    with pytest.raises(ValueError, match="precision is 'half'"):
        tegula.torch.patch(mlp, precision="half")


def test_report_says_who_runs_each_layer_and_changes_nothing():
    normed = torch.nn.utils.parametrizations.spectral_norm
    layers = {
        "fused": small_mlp("phi3"),
        "apart": small_mlp("llama"),
        "conv": torch.nn.Conv1d(2, 2, 2),
    }
    model = tegula.torch.patch(torch.nn.ModuleDict({**layers, "normed": torch.nn.Linear(64, 64)}))
    model.apart.up_proj.register_forward_hook(lambda *_: None)
    model["late"] = torch.nn.Linear(2, 2)
    normed(model.normed)
    before = copy.deepcopy(model.state_dict())

    lines = [" ".join(line.split()) for line in tegula.torch.report(model).splitlines()]

    for start in (
        "fused Phi3MLP Tegula one kernel, gated by silu",
        "fused.gate_up_proj Linear Tegula it is fused in fused",
        "fused.down_proj Linear Tegula a plain product",
        "apart LlamaMLP its layers up_proj has a hook",
        "apart.up_proj Linear Tegula a plain product",
        "conv Conv1d PyTorch patch does not replace this class",
        "late Linear PyTorch it is not patched",
    ):
        assert any(line.startswith(start) for line in lines), start
    assert_equal(model.state_dict(), before)
    assert all(layer.training for layer in model.modules())
