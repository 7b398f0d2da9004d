"""What whole layers need of a product: reductions, derivatives, typed outputs and gathered rows."""

import pytest
import tegula
from tegula import epilogue
from tegula.epilogue import column_max, row_sum, save
from torch_cases import on_each_device, torch

ACTIVATIONS = {
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
    "silu": torch.nn.functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def integers(*shape, device):
    return torch.randint(-3, 4, shape, device=device).half()


@on_each_device
@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_derivative_is_autograd_s(name, dtype, device):
    x = (torch.arange(-400, 401, device=device) / 16).double()[:, None].requires_grad_()
    (expected,) = torch.autograd.grad(ACTIVATIONS[name](x).sum(), x)
    one = torch.ones(1, 1, dtype=dtype, device=device)
    derivative = getattr(epilogue, f"{name}_derivative")
    found = tegula.matmul(x.detach().to(dtype), one, epilogue=derivative)
    assert (found - expected).abs().max() <= 64 * torch.finfo(
        dtype
    ).eps  # both lose bits in 1 - sigmoid
    assert tegula.matmul(one * torch.nan, one, epilogue=derivative).isnan()


@on_each_device
@pytest.mark.parametrize("batch", [(), (3,), (2, 3)])
@pytest.mark.parametrize(("m", "n"), [(70, 45), (1, 9), (9, 1), (5, 0), (0, 5)])
def test_an_epilogue_has_several_outputs(batch, m, n, device):
    a, b = integers(*batch, m, 20, device=device), integers(20, n, device=device)
    exact = a.float() @ b.float()
    sums, tops, wide = (
        torch.full((*batch, *shape), torch.nan, device=device) for shape in ((m, 1), (1, n), (m, n))
    )
    found = tegula.matmul(
        a,
        b,
        epilogue=lambda acc: (
            row_sum(acc * acc, sums),
            save(acc + 4096, wide),
            column_max(acc, tops),
        ),
    )
    assert found.equal(exact.half())
    assert sums.equal((exact * exact).sum(-1, keepdim=True))
    assert wide.equal(exact + 4096)
    assert tops.equal(exact.amax(-2, keepdim=True) if m else torch.full_like(tops, -torch.inf))


@on_each_device
def test_rows_are_gathered_in_any_product(device):
    a, b = integers(2, 9, 20, device=device), integers(2, 20, 7, device=device)
    rows = torch.tensor([8, 0, 0, -1, 3, 9, 2, 2, 1, 5, 4], dtype=torch.int32, device=device)
    picked = torch.nn.functional.pad(a, (0, 0, 0, 1))[:, rows.long()]
    assert tegula.matmul(a, b[0], a_rows=rows).equal(picked @ b[0])
    assert tegula.matmul(a, b[0, :, 0], a_rows=rows[::2]).equal(picked[:, ::2] @ b[0, :, 0])
    ends = torch.tensor([4, 10], dtype=torch.int32, device=device)
    assert tegula.gated_matmul(a[0], b, b, offsets=ends, a_rows=rows).equal(
        tegula.gated_matmul(picked[0], b, b, offsets=ends)
    )


def test_wrong_totals_and_indices_are_named():
    a = integers(4, 4, device="cpu")
    with pytest.raises(ValueError, match="with 1 for the dimension that it reduces"):
        tegula.matmul(a, a, epilogue=lambda acc: row_sum(acc, torch.empty(4)))
    with pytest.raises(ValueError, match="row_sum is 1 x 4"):
        tegula.matmul(a, a, epilogue=lambda acc: row_sum(acc, torch.empty(1, 4)))
    with pytest.raises(TypeError, match="row_sum is f16"):
        tegula.matmul(a, a, epilogue=lambda acc: row_sum(acc, torch.empty(4, 1).half()))
    with pytest.raises(TypeError, match="a_rows is .* int64"):
        tegula.matmul(a, a, a_rows=torch.arange(2))
