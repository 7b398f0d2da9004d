"""The kernels of a fused head and loss. It follows _loss_operator and _loss_kernels."""

import torch
from torch import Tensor

from tegula import _loss_kernels
from tegula._loss_kernels import powers
from tegula._loss_operator import gradient_type, run_length
from tegula._loss_steps import new_shares
from tegula._needs import Needs, blank
from tegula._torch_products import precision_for, wide_type


def add_loss(needs: Needs, weight: Tensor, max_tokens: int, backward: bool) -> None:
    runs: set[tuple[int, torch.dtype, bool]] = set()
    for tokens in range(1, max_tokens + 1):
        x = blank(tokens, weight.shape[1], dtype=weight.dtype)
        step, dtype = run_length(x, weight), gradient_type(x, weight)
        runs |= {(min(step, tokens - first), dtype, first > 0) for first in range(0, tokens, step)}
    lengths = {run[0] for run in runs}
    # It is real, and so tells the device where the weight takes no part.
    longest = weight.new_empty(max(lengths), weight.shape[1])
    for length in lengths:
        _add_softmax(needs, longest[:length], weight)
    if _loss_kernels.takes(weight):
        sum_types = {run[1] for run in runs if backward}
        needs.small_kernels |= _loss_kernels.kernels_for(longest[0], sum_types)
    if backward:
        for length, dtype, adds in runs:
            _add_gradients(needs, longest[:length], weight, blank(*weight.shape, dtype=dtype), adds)


def _blank_shares(x: Tensor, weight: Tensor) -> Tensor:
    return new_shares(blank(*x.shape, dtype=x.dtype), len(weight))


def _add_softmax(needs: Needs, x: Tensor, weight: Tensor) -> None:
    if not _loss_kernels.takes(x):
        needs.product(x, weight.mT, out_dtype=wide_type(x), precision=precision_for(x))
        return
    column = blank(len(x), 1, dtype=torch.float32)
    keywords = {"out": _blank_shares(x, weight), "epilogue": powers, "epilogue_args": [column] * 3}
    needs.product(x, weight.mT, **keywords)
    needs.product(x, weight.mT[None], offsets=blank(1, dtype=torch.int32), **keywords)


def _add_gradients(needs: Needs, x: Tensor, weight: Tensor, total: Tensor, adds: bool) -> None:
    shares, precision = _blank_shares(x, weight), precision_for(x)
    needs.product(shares, weight, out_dtype=wide_type(x), precision=precision)
    needs.product(shares.mT, x, out=total, c=total, beta=int(adds), precision=precision)
