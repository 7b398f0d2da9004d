"""The softmax of a head's logits, for one run of tokens."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tegula._torch_offered import Run
from tegula.epilogue import Expression, exp, row_max, row_sum

# Of a logit over the shift. Sums of such powers, and their reciprocals, stay far within f32.
_LARGEST_EXPONENT = 30
# PyTorch takes a run in so many pieces, so that its wide logits need less memory than the shares.
_PIECES = 8


class Softmax(NamedTuple):
    """A word's probability is its share over the token's total."""

    losses: Tensor
    shares: Tensor
    totals: Tensor


def wide_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def new_shares(x: Tensor, words: int) -> Tensor:
    """Those that an epilogue writes have aligned rows."""
    pitch = -(-words // 64) * 64 if x.dtype is torch.bfloat16 else words
    return x.new_empty(len(x), pitch)[:, :words]


def softmax_of_run(multiply: Run, x: Tensor, weight: Tensor, labels: Tensor) -> Softmax:
    if x.dtype is torch.bfloat16:
        return _in_epilogue(multiply, x, weight, labels) or _by_pytorch(x, weight, labels)
    logits = multiply(x, weight.mT, out_dtype=wide_type(x))
    return _by_pytorch(x, weight, labels) if logits is None else _of_logits(logits, labels, x.dtype)


def first_powers(acc: Expression, shift: Any, totals: Any, largest: Any) -> Expression:
    return powers(row_max(acc, largest), shift, totals)


def powers(acc: Expression, shift: Any, totals: Any) -> Expression:
    return row_sum(exp(acc - shift), totals)


def _in_epilogue(multiply: Run, x: Tensor, weight: Tensor, labels: Tensor) -> Softmax | None:
    """bf16 has the range of f32, so the label's logit can take the place of the largest one."""
    shares = new_shares(x, len(weight))
    own, largest, totals = (x.new_empty(len(x), 1, dtype=torch.float32) for _ in range(3))
    # All three products are asked for even if one is missing, so that they compile together.
    of_labels = multiply(x[:, None], weight[labels].mT, out=own[:, None])
    first = multiply(
        x, weight.mT, out=shares, epilogue=first_powers, epilogue_args=(own, totals, largest)
    )
    # If a label is too unlikely for that, it is done again. The device decides, by a group's size.
    overflows = (largest - own > _LARGEST_EXPONENT).any()
    shift = torch.where(overflows, largest, own)
    again = multiply(
        x,
        weight.mT[None],
        offsets=overflows.int()[None] * len(x),
        out=shares,
        epilogue=powers,
        epilogue_args=(shift, totals),
    )
    if of_labels is None or first is None or again is None:
        return None
    # `own` was summed in another order. Where the loss is near 0, that would be most of it.
    is_certain = (totals < 1.5 * (largest - shift).exp()) & (largest - own < 0.5)
    return Softmax(totals.log() + (shift - torch.where(is_certain, largest, own)), shares, totals)


def _of_logits(logits: Tensor, labels: Tensor, dtype: torch.dtype) -> Softmax:
    logits -= logits.amax(1, keepdim=True)
    own = logits.gather(1, labels)
    totals = logits.exp_().sum(1, keepdim=True)
    # The shares are made whole here, since in f16 a token over its total might underflow.
    return Softmax(totals.log() - own, logits.div_(totals).to(dtype), torch.ones_like(totals))


def _by_pytorch(x: Tensor, weight: Tensor, labels: Tensor) -> Softmax:
    losses, shares = x.new_empty(len(x), 1, dtype=wide_type(x)), new_shares(x, len(weight))
    step = -(-len(x) // _PIECES)
    for first in range(0, len(x), step):
        piece = slice(first, first + step)
        logits = (x[piece] @ weight.mT).to(losses.dtype)
        losses[piece], shares[piece], _ = _of_logits(logits, labels[piece], losses.dtype)
    return Softmax(losses, shares, torch.ones_like(losses))
