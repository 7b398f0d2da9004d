"""`tegula.torch.enable` against PyTorch's own products."""

import contextlib

import pytest
from torch_cases import assert_equal, on_each_device, small_model, tensor, torch

import tegula.torch  # isort: skip
from tegula import _torch_everywhere  # isort: skip

functional = torch.nn.functional


@contextlib.contextmanager
def enabled():
    """Gives a list of the results that Tegula computes."""
    served, attempt = [], _torch_everywhere.attempt_matmul

    def spy(*arguments):
        served.append(attempt(*arguments))
        return served[-1]

    with pytest.MonkeyPatch.context() as change:
        change.setattr(_torch_everywhere, "attempt_matmul", spy)
        tegula.torch.enable()
        tegula.torch.enable()  # which changes nothing
        try:
            yield served
        finally:
            tegula.torch.disable()
    assert all(result is not None for result in served)


def attention(a, b):
    torch.manual_seed(0)
    return torch.nn.MultiheadAttention(8, 2).to(a.device, a.dtype)(a / 4, b / 4, b / 4)[0]


def under_autocast(a, b):
    with torch.autocast(a.device.type, torch.float16):
        return a.float() @ b.float()


PROGRAMS = {
    "at": lambda a, b: a @ b,
    "einsum": lambda a, b: torch.einsum("hik,hjk->hij", a.view(2, 4, 8), b.view(2, 4, 8)),
    "linear": lambda a, b: functional.linear(a, b, b[0]),
    "attention": attention,
    "autocast": under_autocast,
    "vmap": lambda a, b: torch.func.vmap(torch.mm)(a.view(2, 4, 8), b.view(2, 8, 4)),
}


@on_each_device
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients_match(device, program, all_on_tegula):
    def outcome():
        leaves = [
            tensor(8, 8, device=device, dtype=torch.float64, seed=seed).sign().requires_grad_()
            for seed in range(2)
        ]
        y = PROGRAMS[program](*leaves)
        return y, torch.autograd.grad(y, leaves, torch.ones_like(y))

    expected = outcome()
    with enabled() as served:
        torch.testing.assert_close(outcome(), expected)
    assert served


@on_each_device
def test_the_rest_stays_with_pytorch(device, all_on_tegula):
    a = tensor(8, 8, device=device, dtype=torch.float32)
    others = [
        lambda: torch.addmm(a, a, a),
        lambda: torch.addmm(a[0], a, a, beta=2, alpha=3),
        lambda: a.cfloat() @ a.cfloat(),
        lambda: torch.func.jvp(torch.mm, (a, a), (a, a)),
    ]
    expected = [other() for other in others]
    with enabled() as served:
        assert_equal([other() for other in others], expected)
        for b in (a[:7], a.double(), a[0]):
            with pytest.raises(RuntimeError, match="mat2|dtype"):
                torch.mm(a, b)
    assert not served


def test_disable_ends_it_and_the_cpu_needs_an_emulator(request):
    model, x = small_model(), tensor(4, 8)
    with enabled() as served:
        model(x)
        assert not served
    request.getfixturevalue("all_on_tegula")
    with enabled() as served:
        model(x)
        tegula.torch.disable()
        model(x)
    assert len(served) == 2
