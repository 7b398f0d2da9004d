"""What PyTorch computes in the place of a kernel that is still being compiled.

An operator's result has the strides that it was traced with, and is no view.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

import torch
from torch import Tensor


def product(
    a: Tensor, b: Tensor, bias: Tensor | None = None, offsets: Tensor | None = None
) -> Tensor:
    if offsets is None:
        result = a @ b if bias is None else torch.nn.functional.linear(a, b.mT, bias)
        return result.contiguous().detach()
    if b.ndim == 2:
        result = a.new_zeros(len(offsets), len(a), b.shape[1])
        for group, depth in _groups(offsets):
            torch.mm(a[:, depth], b[depth], out=result[group])
        return result
    if bias is None and len(offsets) > 0:
        # It takes only some types, strides and cards, and older releases lack it.
        with suppress(RuntimeError, AttributeError):
            is_spare = torch.arange(len(a), device=a.device)[:, None] >= offsets[-1]
            result = torch._grouped_mm(a, b, offsets).masked_fill_(is_spare, 0)
            return result.contiguous()
    return group_by_group(a, b.__getitem__, b.shape[2], bias, offsets)


def group_by_group(
    a: Tensor,
    matrix_of: Callable[[int], Tensor],
    columns: int,
    bias: Tensor | None,
    offsets: Tensor,
) -> Tensor:
    result = a.new_zeros(len(a), columns)
    for group, rows in _groups(offsets):
        result[rows] = product(a[rows], matrix_of(group), None if bias is None else bias[group])
    return result


def _groups(offsets: Tensor) -> Iterator[tuple[int, slice]]:
    """Those that are not empty. The host waits for the device."""
    for group, (start, end) in enumerate(pairwise([0, *offsets.tolist()])):
        if end > start:
            yield group, slice(start, end)


def route(choices: Tensor, experts: int) -> tuple[Tensor, ...]:
    flat = choices.flatten()
    owners, order = flat.masked_fill((flat < 0) | (flat >= experts), experts).sort(stable=True)
    numbers = torch.arange(experts, dtype=flat.dtype, device=flat.device)
    offsets = torch.searchsorted(owners, numbers, right=True)
    sources = order.masked_fill(owners == experts, -1)[:, None]
    rows = order.argsort().masked_fill((flat < 0) | (flat >= experts), -1).view(choices.shape)
    tokens = sources.div(max(choices.shape[1], 1), rounding_mode="floor")
    return offsets.int(), rows.int(), sources.int(), tokens.int()


def sum_rows(x: Tensor, indices: Tensor, weights: Tensor | None) -> Tensor:
    """It has derivatives of every order."""
    is_absent = (indices < 0)[..., None]
    rows = x[indices].masked_fill_(is_absent, 0)
    if weights is not None:
        factors = weights[..., None].masked_fill(is_absent, 0)
        wide = torch.promote_types(x.dtype, torch.float32)
        # A lone term is rounded once anyway, and needs no wide copy.
        rows = rows.mul_(factors) if indices.shape[1] == 1 else rows * factors.to(wide)
    return rows.sum(1).to(x.dtype).contiguous()
