"""linear_cross_entropy and the fused loss, against PyTorch's in float64."""

import copy
import inspect
import pickle

import pytest
from checkpoints import tiny_model
from torch_cases import BACKENDS, assert_equal, needs_gpu, on_each_device, torch

import tegula.torch  # isort: skip
from tegula import _loss_kernels, _loss_operator, _loss_steps, _torch_loss  # isort: skip
from tegula.torch import linear_cross_entropy  # isort: skip

WORDS = 203


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(_loss_operator, "LEAST_TOKENS", 128)
    monkeypatch.setattr(_loss_operator, "MOST_LOGIT_BYTES", 0)


@pytest.fixture(params=["cpu", "emulator", pytest.param("cuda", marks=needs_gpu)])
def kernels_device(request, monkeypatch):
    """The small kernels of bf16 do not run on a plain CPU."""
    if request.param == "emulator":
        monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_80")
    return "cuda" if request.param == "cuda" else "cpu"


def inputs(device, dtype, spread=1.0):
    torch.manual_seed(0)
    labels = torch.randint(WORDS, (3, 100))
    labels[1, :17] = -100
    x, weight = torch.randn(3, 100, 48), torch.randn(WORDS, 48) * spread / 7
    return x.to(device, dtype), weight.to(device, dtype), labels.to(device)


def stock(x, weight, labels, reduction="mean"):
    logits = (x @ weight.T).to(torch.promote_types(x.dtype, torch.float32))
    loss = torch.nn.functional.cross_entropy(
        logits.flatten(0, -2), labels.flatten(), reduction=reduction
    )
    return loss.view(labels.shape) if reduction == "none" else loss


def offered(*arguments, reduction):
    return _torch_loss.loss_of(*arguments, -100, reduction, waits=False)


def results(function, x, weight, labels, reduction="mean"):
    leaves = x.detach().requires_grad_(), weight.detach().requires_grad_()
    loss = function(*leaves, labels, reduction=reduction)
    factors = (torch.arange(loss.numel(), device=x.device) % 5 - 1.5).view(loss.shape)
    return loss.detach(), *torch.autograd.grad(loss, leaves, factors.to(loss.dtype))


def assert_no_worse_than_stock(x, weight, labels, reduction="mean"):
    exact = results(stock, x.double(), weight.double(), labels, reduction)
    theirs = results(stock, x, weight, labels, reduction)
    found = results(linear_cross_entropy, x, weight, labels, reduction)
    # In the wide types both are a few roundings off, and so is a loss in any type.
    floor = 16 * torch.finfo(found[0].dtype).eps
    for ours, other, truth in zip(found, theirs, exact, strict=True):
        assert (ours.dtype, ours.shape) == (other.dtype, other.shape)
        assert (ours - truth).norm() <= max((other - truth).norm(), floor * truth.norm())
    assert_equal(results(linear_cross_entropy, x, weight, labels, reduction), found)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_it_errs_no_more_than_stock_and_repeats(reduction, dtype, device):
    assert_no_worse_than_stock(*inputs(device, dtype), reduction)


@pytest.mark.parametrize("spread", [0.05, 8, 100])
def test_logits_of_any_spread_stay_right(spread, kernels_device):
    assert_no_worse_than_stock(*inputs(kernels_device, torch.bfloat16, spread))


def test_many_runs_add_no_error(kernels_device):
    x, weight, labels = inputs(kernels_device, torch.bfloat16)
    assert_no_worse_than_stock(x.repeat(20, 1, 1), weight, labels.repeat(20, 1))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("form", ["plain", "odd", "wide", "strided", "misaligned", "one word"])
def test_the_small_kernels_take_any_form(form, reduction, kernels_device, monkeypatch):
    x, weight, labels = inputs(kernels_device, torch.bfloat16)
    if form == "odd":
        x, weight = x[..., :45], weight[:, :45]
    if form == "wide":
        x, weight, labels = x[1, :40].repeat(1, 25) / 5, weight.repeat(1, 25) / 5, labels[1, :40]
    if form == "strided":
        x, weight = (y.mT.contiguous().mT for y in (x[1], weight))
        labels = labels[1].repeat_interleave(2)[::2]
    if form == "misaligned":
        x, weight = (y.flatten().repeat(2)[1:][: y.numel()].view(y.shape) for y in (x, weight))
    if form == "one word":
        labels = labels.clamp(max=0)
    if _loss_kernels.takes(x):
        for name in ("softmax", "gradient_of_x", "gradient_of_weight"):
            monkeypatch.setattr(_loss_steps, name, None)
    assert_no_worse_than_stock(x, weight, labels, reduction)


@pytest.mark.parametrize("tokens", [1, 77, 129, 700])
@pytest.mark.parametrize(("width", "scale"), [(48, 1), (45, 1), (48, 40)])
@on_each_device
def test_the_one_call_gives_the_bits_of_the_steps(tokens, width, scale, device, monkeypatch):
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_80")
    torch.manual_seed(tokens)
    x, weight = (torch.randn(rows, width).to(device, torch.bfloat16) for rows in (tokens, WORDS))
    labels = torch.randint(WORDS, (tokens,), device=device)
    labels[1::5] = -100
    given = x * scale, weight / 4, labels
    with monkeypatch.context() as patch:
        patch.setattr(_loss_kernels, "run_at_once", lambda *_: False)
        expected = results(linear_cross_entropy, *given)
    monkeypatch.setattr(_loss_operator, "_in_steps", None)
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: False)
    assert_equal(results(offered, *given), expected)  # with no kernel that the steps did not load


@pytest.mark.parametrize("frozen", [0, 1])
def test_one_gradient_alone_is_the_same(frozen, kernels_device):
    *leaves, labels = inputs(kernels_device, torch.bfloat16)
    expected = results(linear_cross_entropy, *leaves, labels)[2 - frozen]
    leaf = leaves[1 - frozen].requires_grad_()
    (linear_cross_entropy(*leaves, labels) * -1.5).backward()
    assert_equal(leaf.grad, expected)


def test_a_certain_label_has_a_loss_near_zero(kernels_device):
    _, weight, labels = inputs(kernels_device, torch.bfloat16, 7)
    labels = labels.clamp(min=0)
    losses = linear_cross_entropy(weight[labels] * 3, weight, labels, reduction="none")
    assert losses.min() >= 0 and losses.max() < 5e-7


@pytest.mark.parametrize("label", [-100, 3])
@pytest.mark.parametrize("flaw", [float("nan"), float("inf")])
def test_one_token_that_is_not_finite_spoils_no_other(flaw, label, kernels_device):
    weight = torch.eye(8, dtype=torch.bfloat16, device=kernels_device)
    x, labels = torch.zeros_like(weight[:2]), torch.tensor([label, 1], device=kernels_device)
    x[0], x[1, 0] = flaw, 100
    losses, of_x, _ = results(linear_cross_entropy, x, weight, labels, "none")
    assert losses[1] == 100 and of_x[1].tolist() == [-0.5, 0.5] + [0] * 6


@pytest.mark.parametrize("factor", [1e6, 1e8, 1e15])
def test_huge_logits_stay_right(factor, kernels_device):
    x, weight, labels = inputs(kernels_device, torch.bfloat16)
    x, weight, labels = x[0].repeat(1, 11) * factor, weight.repeat(1, 11), labels[0]
    labels[::2] = (x.double() @ weight.double().T).argmax(1)[::2]
    assert_no_worse_than_stock(x, weight, labels, "none")


def test_a_hook_may_change_the_type_of_what_is_saved(kernels_device):
    given = inputs(kernels_device, torch.bfloat16)
    expected = results(linear_cross_entropy, *given)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda y: y.double() if y.dtype is torch.float32 else y, lambda y: y
    ):
        assert_equal(results(linear_cross_entropy, *given), expected)


def test_the_operator_refuses_columns_of_another_length(kernels_device):
    x, weight, labels = inputs(kernels_device, torch.bfloat16)
    factors = torch.ones(3, 1, device=kernels_device)
    with pytest.raises(ValueError, match=r"is \(3, 1\).*must be \(100, 1\)"):
        torch.ops.tegula.linear_cross_entropy(
            x[0], weight, labels[0, :, None], factors, True, True, True
        )


def test_with_no_label_the_mean_is_nan_and_the_gradients_are_zero():
    x, weight, labels = inputs("cpu", torch.bfloat16)
    for some in (slice(None), slice(0)):
        loss, *gradients = results(linear_cross_entropy, x[some], weight, labels[some] * 0 - 100)
        assert loss.isnan()
        assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_second_derivatives_are_right(reduction):
    x, weight = (torch.randn(n, 4, dtype=torch.float64, requires_grad=True) for n in (3, 5))

    def loss(x, weight):
        return linear_cross_entropy(x, weight, torch.tensor([4, -100, 0]), reduction=reduction)

    assert torch.autograd.gradcheck(loss, (x, weight), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, (x, weight))


@on_each_device
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_it_compiles_whole(reduction, device):
    given = *inputs(device, torch.bfloat16), reduction
    compiled = torch.compile(linear_cross_entropy, fullgraph=True, backend=BACKENDS[device])
    torch.testing.assert_close(results(compiled, *given), results(linear_cross_entropy, *given))
    without_labels = results(compiled, *given[:2], given[2] * 0 - 100, reduction)[0]
    assert without_labels.isnan() if reduction == "mean" else not without_labels.any()


def test_bad_arguments_are_named():
    x, weight, labels = inputs("cpu", torch.bfloat16)
    with pytest.raises(ValueError, match=r"weight is \(48, 203\)"):
        linear_cross_entropy(x, weight.T, labels)
    with pytest.raises(TypeError, match="labels is of torch.float32"):
        linear_cross_entropy(x, weight, labels.float())
    with pytest.raises(ValueError, match="reduction is 'max'"):
        linear_cross_entropy(x, weight, labels, reduction="max")
    for wrong in (-1, WORDS):
        with pytest.raises(RuntimeError, match="a label is neither"):
            linear_cross_entropy(x, weight, labels * 0 + wrong)


def step(model, run=None, **keywords):
    torch.manual_seed(0)
    ids = torch.randint(32, (2, 9), device=model.device)
    outputs = (model if run is None else run)(ids, labels=ids, **keywords)
    return outputs, (outputs[0], *torch.autograd.grad(outputs[0], list(model.parameters())))


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "mixtral"])
@pytest.mark.parametrize("keywords", [{}, {"num_items_in_batch": 5}, {"return_dict": False}])
def test_a_model_with_a_fused_loss_trains_as_stock(kind, keywords, device):
    model = tiny_model(kind).to(device, torch.float32)
    _, expected = step(model, **keywords)
    parameters = list(inspect.signature(model.forward).parameters)
    tegula.torch.patch(model, fuse_loss=True)
    outputs, found = step(model, **keywords)
    assert (outputs[1] if isinstance(outputs, tuple) else outputs.logits) is None
    torch.testing.assert_close(found, expected)
    assert list(inspect.signature(model.forward).parameters) == parameters
    assert model(torch.ones(1, 3, dtype=torch.long, device=device)).logits.shape[:2] == (1, 3)


def test_a_fused_model_is_copied_compiled_reported_and_unpatched():
    model = tegula.torch.patch(tiny_model("llama").float(), fuse_loss=True)
    _, expected = step(model)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_equal(step(twin)[1], expected)
    replica = model._replicate_for_data_parallel()
    assert replica.forward.__self__ is replica
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(step(model, compiled)[1], expected)
    ids, options = torch.ones(1, 3, dtype=torch.long), {"use_cache": False}
    exported = torch.export.export(model, (ids,), options).module()
    torch.testing.assert_close(exported(ids, **options).logits, model(ids).logits)
    assert "fused with the loss" in tegula.torch.report(model)
    assert step(tegula.torch.unpatch(model))[0].logits is not None


def test_a_fused_model_that_accelerate_has_wrapped_is_copied_and_unpatched():
    accelerate = pytest.importorskip("accelerate")
    model = tegula.torch.patch(tiny_model("llama").float(), fuse_loss=True)
    signature = inspect.signature(model.forward)
    model = accelerate.Accelerator(cpu=True, mixed_precision="bf16").prepare(model)
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    assert inspect.signature(model.forward) == signature
    twin, (outputs, expected) = copy.deepcopy(model), step(model)
    assert outputs.logits is None
    model.lm_head.weight.data.zero_()
    assert_equal(step(twin)[1], expected)
    assert step(tegula.torch.unpatch(twin))[0].logits is not None
    assert step(tegula.torch.patch(twin, fuse_loss=True))[0].logits is None


def test_an_evaluation_gets_its_logits():
    model, ids = tiny_model("llama").float(), torch.ones(1, 3, dtype=torch.long)
    with torch.no_grad():
        expected = model(ids, labels=ids, use_cache=False)[:]
        tegula.torch.patch(model, fuse_loss=True)
        torch.testing.assert_close(model(ids, labels=ids, use_cache=False)[:], expected)
        assert model.train()(ids, labels=ids).logits is None


@pytest.mark.parametrize("change", ["capped", "scaled", "hook"])
def test_logits_that_something_else_needs_are_computed(change):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = {
        "capped": transformers.Gemma2Config(**sizes, head_dim=16, final_logit_softcapping=0.1),
        "scaled": transformers.GraniteConfig(**sizes, logits_scaling=3.0),
        "hook": transformers.LlamaConfig(**sizes),
    }[change]
    model = transformers.AutoModelForCausalLM.from_config(config)
    if change == "hook":
        model.lm_head.register_forward_hook(lambda layer, x, y: y * 2)
    stock_outputs, expected = step(model)
    outputs, found = step(tegula.torch.patch(model, fuse_loss=True))
    assert_equal((outputs.logits, *found), (stock_outputs.logits, *expected))


def test_a_model_with_no_such_loss_is_refused():
    with pytest.raises(ValueError, match="fuse_loss needs"):
        tegula.torch.patch(torch.nn.Linear(2, 2), fuse_loss=True)


def test_logits_that_are_only_made_contiguous_stay_fused():
    model = tiny_model("opt", torch.float32)
    _, expected = step(model)
    outputs, found = step(tegula.torch.patch(model, fuse_loss=True))
    assert outputs.logits is None
    torch.testing.assert_close(found, expected)


def test_the_losses_may_be_changed_in_place():
    def doubled(function):
        return lambda *arguments, reduction: function(*arguments, reduction=reduction).mul_(2)

    given = *inputs("cpu", torch.float64), "none"
    found, expected = (results(doubled(one), *given) for one in (linear_cross_entropy, stock))
    torch.testing.assert_close(found, expected)


def test_logits_that_are_widened_and_then_changed_keep_their_width():
    model = tiny_model()

    def forward(self, ids, labels):
        logits = self.lm_head(self.model(ids)[0]).float() / 3
        return self.loss_function(logits, labels, self.config.vocab_size), logits

    model.__class__ = type("Tempered", (type(model),), {"forward": forward})
    stock_outputs, _ = step(model)
    outputs, _ = step(tegula.torch.patch(model, fuse_loss=True))
    assert outputs[1].dtype is torch.float32
    assert_equal(outputs, stock_outputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_pytorch_stands_in_for_every_kernel(dtype, reduction, kernels_device, lose_kernels):
    x, weight, labels = inputs(kernels_device, dtype)
    exact = results(stock, x.double(), weight.double(), labels, reduction)
    lose_kernels()
    for found, truth in zip(results(offered, x, weight, labels, reduction), exact, strict=True):
        assert (found - truth).norm() <= 4 * torch.finfo(dtype).eps * truth.norm()


def test_a_direct_call_waits_for_its_kernels(kernels_device, monkeypatch):
    x, weight, labels = inputs(kernels_device, torch.bfloat16)
    expected = results(linear_cross_entropy, x, weight, labels)
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: False)
    monkeypatch.setattr(_loss_kernels._kernels, "_loaded", {})
    monkeypatch.setattr("tegula._background.compiler.submit", None)
    assert_equal(results(linear_cross_entropy, x, weight, labels), expected)


def test_a_stand_in_sums_past_the_range_of_halves(lose_kernels):
    x, weight = torch.full((128, 16), 4096).half(), torch.zeros(4, 16).half().requires_grad_()
    lose_kernels()
    _torch_loss.loss_of(x, weight, torch.arange(128) % 2, -100, "mean", waits=False).backward()
    assert weight.grad[:, 0].tolist() == [-1024, -1024, 1024, 1024]
