"""Checkpointing, where a mode or a transform is on in only one of its passes."""

import copy
from contextlib import nullcontext
from functools import partial

import pytest
from checkpoints import tiny_model
from torch_cases import pytorchs_products, runs_on_tegula, tensor, torch

import tegula.torch  # isort: skip
from torch.utils.checkpoint import checkpoint  # isort: skip
from torch.utils.flop_counter import FlopCounterMode  # isort: skip

pytestmark = pytest.mark.usefixtures("all_on_tegula")

# All that is saved is square, so only the values would show a mix-up.
SIDE = 64
counting = partial(FlopCounterMode, display=False)


def square(seed):
    return tensor(SIDE, SIDE, dtype=torch.float64, seed=seed) / SIDE


def twins(stock):
    return stock.double(), tegula.torch.patch(copy.deepcopy(stock))


def linear():
    return twins(torch.nn.Linear(SIDE, SIDE, bias=False))


def mlp():
    return twins(tiny_model("llama").model.layers[0].mlp)


def experts():
    model = tiny_model("mixtral")
    model.set_experts_implementation("eager")
    routed = torch.rand(SIDE, 3).argsort(1)[:, :2], square(2)[:, :2]
    return [lambda x, own=own: own.model.layers[0].mlp.experts(x, *routed) for own in twins(model)]


def product():
    b = square(3).requires_grad_()
    return lambda x: x @ b, lambda x: tegula.torch.matmul(x, b)


def gated_product():
    gate, up = (square(seed).requires_grad_() for seed in (3, 4))
    return (
        lambda x: torch.nn.functional.silu(x @ gate) * (x @ up),
        lambda x: tegula.torch.gated_matmul(x, gate, up),
    )


def under(first, second):
    def gradient(run, x):
        with first():
            y = run(x)
        with second():
            y.backward(square(1))
        return x.grad

    return gradient


def batched(run, x):
    return torch.autograd.grad(
        run(x), x, torch.stack((square(1), square(2))), is_grads_batched=True
    )


def mapped(run, x):
    gradient = partial(torch.autograd.grad, run(x), x)
    return torch.vmap(gradient)(torch.stack((square(1), square(2))))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [linear, mlp, experts, product, gated_product])
@pytest.mark.parametrize(
    "gradient",
    [
        under(counting, nullcontext),
        under(nullcontext, counting),
        under(nullcontext, torch.autograd.forward_ad.dual_level),
        batched,
        mapped,
    ],
)
def test_the_gradient_is_the_stock_one(make, gradient):
    def twice(run, x):
        return checkpoint(lambda x: run(run(x)), x, use_reentrant=False)

    stock, ours = (gradient(partial(twice, run), square(0).requires_grad_()) for run in make())
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("make", [linear, mlp, experts])
def test_each_call_keeps_its_own_choice(make):
    def gradient(run):
        x = square(0).requires_grad_()
        y = checkpoint(run, x, use_reentrant=False)
        with counting():
            y = checkpoint(run, y, use_reentrant=False)
        return y, [torch.autograd.grad(y, x, square(seed), retain_graph=True) for seed in (1, 2)]

    stock, ours = map(gradient, make())
    assert runs_on_tegula(ours[0])
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("name", ["up_proj", "act_fn", "down_proj"])
def test_a_hook_may_go_before_the_backward_pass(name):
    def gradient(layer):
        x = square(0).requires_grad_()
        with getattr(layer, name).register_forward_hook(lambda *_: None):
            y = checkpoint(layer, x, use_reentrant=False)
        return torch.autograd.grad(y, x, square(1))

    stock, ours = map(gradient, mlp())
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("make", [linear, mlp, experts])
def test_inference_mode_records_nothing_even_under_enable_grad(make):
    with torch.inference_mode():
        x = square(0)
    runs = make()
    with torch.inference_mode(), torch.enable_grad():
        stock, ours = (run(x) for run in runs)
    assert not ours.requires_grad
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("make", [linear, mlp])
def test_only_the_gradients_that_are_asked_for_are_computed(make):
    def allocations(leaves):
        y = ours(x)
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            found = torch.autograd.grad(y, leaves(ours), square(1))
        torch.testing.assert_close(found, torch.autograd.grad(stock(x), leaves(stock), square(1)))
        events = profile.function_events
        return sum(
            event.name == "aten::new_empty" and event.cpu_memory_usage > 0 for event in events
        )

    (stock, ours), x = make(), square(0).requires_grad_()
    assert not pytorchs_products(lambda: ours(x))
    everything = allocations(lambda layer: [x, *layer.parameters()])
    assert allocations(lambda _: [x]) == everything - len(list(ours.parameters()))
    assert allocations(lambda layer: [*layer.parameters()][-1:]) == 1


@pytest.mark.parametrize("make", [linear, mlp, experts])
def test_a_counter_around_the_backward_pass_alone_misses_no_product(make):
    def operations(run):
        y = run(square(0).requires_grad_())
        with counting() as counter:
            y.backward(square(1))
        return counter.get_total_flops()

    stock, ours = map(operations, make())
    assert ours == stock
