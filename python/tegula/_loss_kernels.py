"""The steps of _loss_steps.py in bf16, with the softmax in the product's epilogue.

Each small kernel stands for a dozen of PyTorch's, which would leave the GPU waiting for the host.
A step gives None while one of its kernels is missing.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tegula._background import SmallKernel
from tegula._frameworks import framework_of
from tegula._loss_steps import Shares, Sums, Tokens, new_shares
from tegula._row_kernels import CPP_TYPES, RowKernels, can_run, is_dense
from tegula._torch_offered import Run, by_shortcut
from tegula.epilogue import Expression, exp, row_max, row_sum

_kernels = RowKernels(__file__)


def takes(x: Tensor) -> bool:
    """bf16 has the range of f32, so the label's logit can take the place of the largest one."""
    return x.dtype is torch.bfloat16 and can_run(x)


def powers(acc: Expression, shift: Any, totals: Any, largest: Any) -> Expression:
    return row_sum(exp(row_max(acc, largest) - shift), totals)


def _rows_of_labels(weight: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Dense rows of the weight, and each label's place among them."""
    if is_dense(weight):
        return weight, labels
    return weight.index_select(0, labels[:, 0]), torch.arange(len(labels), device=labels.device)


def run_at_once(tokens: Tokens, weight: Tensor, sums: list[Tensor], step: int, waits: bool) -> bool:
    """Whether one native call did all runs of a forward pass. It asks for no kernel."""
    if not (takes(weight) and is_dense(weight)):
        return False
    width = weight.shape[1]
    widths = ("label_logits", width), ("check_range", 1), ("weigh_tokens", width)
    kernels = [_kernels.loaded(entry, width, weight) for entry, width in widths]
    shortcut = framework_of("weight", weight).loss_shortcut
    arguments = weight, (*tokens, *sums), step, kernels
    return all(kernels) and bool(by_shortcut(shortcut, *arguments, waits=waits))


def softmax(multiply: Run, waits: bool, tokens: Tokens, weight: Tensor) -> Shares | None:
    x, labels, factors, losses, scales = tokens
    shares, scaled = new_shares(x, len(weight)), torch.empty_like(x)
    own, largest, spare, totals = (torch.empty_like(factors) for _ in range(4))
    (rows, places), redone = _rows_of_labels(weight, labels), x.new_empty(1, dtype=torch.int32)
    to_shares = partial(multiply, x, out=shares, epilogue=powers)
    # A group's size lets the device leave these without rows. That kernel is slower, and sums in
    # another order, so it first finds where it has the largest logits itself.
    again = partial(to_shares, weight.mT[None], offsets=redone)
    read = x, labels, factors, own, largest, totals, redone
    written = losses, scales, shares, scaled
    # All kernels are asked for even if one is missing, so that they compile together.
    have_run = (
        _kernels.launch("label_logits", waits, x, rows, places, factors, own, redone, len(rows)),
        to_shares(weight.mT, epilogue_args=(own, totals, largest)) is not None,
        _kernels.launch("check_range", waits, own, largest, factors, redone),
        again(epilogue_args=(own, totals, largest)) is not None,
        again(epilogue_args=(largest, totals, spare)) is not None,
        _kernels.launch("weigh_tokens", waits, *read, *written, shares.stride(0), len(weight)),
    )
    return Shares(shares, scaled) if all(have_run) else None


def gradient_of_x(waits: bool, tokens: Tokens, weight: Tensor, sums: Sums) -> Tensor | None:
    x, labels, factors, losses, scales = tokens
    result, (rows, places) = torch.empty_like(x), _rows_of_labels(weight, labels)
    arguments = sums.values, rows, places, losses, factors, scales, sums.factor, result, len(rows)
    return result if _kernels.launch("finish_tokens", waits, *arguments) else None


def gradient_of_weight(waits: bool, tokens: Tokens, sums: Sums) -> Tensor | None:
    x, labels, factors, losses, _ = tokens
    # Tokens that do not count would all be the first word's.
    words, order = labels.int().masked_fill_(factors == 0, -1).view(-1).sort(stable=True)
    numbers = torch.arange(len(sums.values) + 1, dtype=words.dtype, device=x.device)
    result, starts = x.new_empty(sums.values.shape), torch.searchsorted(words, numbers)
    arguments = sums.values, x, losses, factors, order, starts, sums.factor, result
    return result if _kernels.launch(_finish_words(sums.values.dtype), waits, *arguments) else None


def _finish_words(dtype: torch.dtype) -> str:
    return f"finish_words<{CPP_TYPES[dtype]}>"


def kernels_for(row: Tensor, sum_types: set[torch.dtype]) -> dict[Hashable, SmallKernel]:
    """For tokens like this row. Without any types of the weight's sums, there are no gradients."""
    entries = ["label_logits", "weigh_tokens"]
    if sum_types:
        entries += "finish_tokens", *map(_finish_words, sum_types)
    return _kernels.wanted(entries, row) | _kernels.wanted(["check_range"], row[:1])
