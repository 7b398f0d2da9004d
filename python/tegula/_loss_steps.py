"""What lies between the products of a head and its loss, by PyTorch's operators.

A word's probability is its share over the token's total. The products leave out each token's own
label, whose term is the largest, and which is added unrounded at the end.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from tegula._torch_offered import Run
from tegula._torch_products import wide_type

# PyTorch takes a run in so many pieces, so that its wide logits need less memory than the shares.
_PIECES = 8


class Tokens(NamedTuple):
    """All are contiguous, and all but `x` are columns. A softmax writes the last two."""

    x: Tensor
    labels: Tensor
    factors: Tensor
    losses: Tensor  # 0 where the factor is
    scales: Tensor  # the factor over the total


class Shares(NamedTuple):
    of_words: Tensor  # 0 for the label
    scaled_x: Tensor


class Sums(NamedTuple):
    """A product of the shares, and the factor of the whole gradient."""

    values: Tensor
    factor: Tensor


def new_shares(x: Tensor, words: int) -> Tensor:
    """Those that an epilogue writes have aligned rows."""
    pitch = -(-words // 64) * 64 if x.dtype is torch.bfloat16 else words
    return x.new_empty(len(x), pitch)[:, :words]


def softmax(multiply: Run | None, tokens: Tokens, weight: Tensor) -> Shares:
    """PyTorch also computes the logits, unless `multiply` does."""
    x, labels, factors, losses, scales = tokens
    if multiply and (logits := multiply(x, weight.mT, out_dtype=losses.dtype)) is not None:
        shares = _of_logits(logits, labels, losses).to(x.dtype)
    else:
        shares, step = new_shares(x, len(weight)), -(-len(x) // _PIECES)
        for first in range(0, len(x), step):
            piece = slice(first, first + step)
            logits = (x[piece] @ weight.mT).to(losses.dtype)
            shares[piece] = _of_logits(logits, labels[piece], losses[piece])
    losses.masked_fill_(factors == 0, 0)
    return Shares(shares.scatter_(1, labels, 0), _rounded(x, scales.copy_(factors), x.dtype))


def _of_logits(logits: Tensor, labels: Tensor, losses: Tensor) -> Tensor:
    logits -= logits.amax(1, keepdim=True)
    own = logits.gather(1, labels)
    totals = logits.exp_().sum(1, keepdim=True)
    torch.sub(totals.log(), own, out=losses)
    # The shares are made whole here, since in f16 a token over its total might underflow.
    return logits.div_(totals)


def gradient_of_x(tokens: Tokens, weight: Tensor, sums: Sums) -> Tensor:
    whole = (sums.values * tokens.scales).addcmul_(weight[tokens.labels[:, 0]], _of_labels(tokens))
    return _rounded(whole, sums.factor, weight.dtype)


def gradient_of_weight(tokens: Tokens, sums: Sums) -> Tensor:
    x, words = tokens.x, tokens.labels[:, 0]
    # The tokens of one label meet in the row of the first of them.
    firsts = words.new_empty(len(sums.values)).scatter_reduce_(
        0, words, torch.arange(len(x), device=x.device), "amin", include_self=False
    )[words]
    rows = sums.values[words].to(wide_type(x))
    _add_rows(rows, firsts, x * _of_labels(tokens))
    result = _rounded(sums.values, sums.factor, x.dtype)
    result[words] = _rounded(rows, sums.factor, x.dtype)[firsts]
    return result


def _of_labels(tokens: Tokens) -> Tensor:
    """The gradient of each token's logit for its own label."""
    return tokens.factors * (-tokens.losses).expm1()


def _rounded(x: Tensor, factor: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounded once. A factor without dimensions would itself be rounded to x's type."""
    return torch.mul(x, factor.reshape(-1, 1), out=x.new_empty(x.shape, dtype=dtype))


def _add_rows(target: Tensor, indices: Tensor, rows: Tensor) -> None:
    """By whichever of PyTorch's two ways is repeatable on the device."""
    if target.is_cuda:
        target.index_put_((indices,), rows, accumulate=True)
    else:
        target.index_add_(0, indices, rows)
