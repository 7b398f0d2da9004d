"""The steps of _loss_steps.py in bf16, with the softmax in the product's epilogue.

Each small kernel stands for a dozen of PyTorch's, which would leave the GPU waiting for the host.
A step gives None while one of its kernels is missing.
"""

import sys
from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tegula import _native, _torch_offered
from tegula._background import SmallKernel
from tegula._frameworks import framework_of
from tegula._loss_steps import Shares, Sums, Tokens, new_shares
from tegula._torch_offered import Run
from tegula._torch_speed import is_emulated
from tegula.epilogue import Expression, exp, row_max, row_sum

# Of a logit over the shift. Sums of such powers, and their reciprocals, stay far within f32.
_LARGEST_EXPONENT = 30
_THREADS = 128
_RUN = 8  # elements, in 16 bytes
_INTEGER = 1  # the library's NumberKind

_loaded: dict[Hashable, _native.Kernel] = {}


def takes(x: Tensor) -> bool:
    """bf16 has the range of f32, so the label's logit can take the place of the largest one."""
    return x.dtype is torch.bfloat16 and (x.is_cuda or is_emulated())


def first_powers(acc: Expression, shift: Any, totals: Any, largest: Any) -> Expression:
    return powers(row_max(acc, largest), shift, totals)


def powers(acc: Expression, shift: Any, totals: Any) -> Expression:
    return row_sum(exp(acc - shift), totals)


def softmax(multiply: Run, waits: bool, tokens: Tokens, weight: Tensor) -> Shares | None:
    x, labels, factors, losses, scales = tokens
    shares, scaled = new_shares(x, len(weight)), torch.empty_like(x)
    own, largest, totals = (torch.empty_like(factors) for _ in range(3))
    # All kernels are asked for even if one is missing, so that they compile together.
    has_own = _launch("label_logits", waits, x, weight.index_select(0, labels[:, 0]), own)
    first = multiply(
        x, weight.mT, out=shares, epilogue=first_powers, epilogue_args=(own, totals, largest)
    )
    # If a label is too unlikely for that, it is done again. The device decides, by a group's size.
    redone = x.new_empty(1, dtype=torch.int32)
    torch.mul((largest - own).amax(0) > _LARGEST_EXPONENT, len(x), out=redone)
    again = multiply(
        x,
        weight.mT[None],
        offsets=redone,
        out=shares,
        epilogue=powers,
        epilogue_args=(largest, totals),
    )
    read = x, labels, factors, own, largest, totals, redone
    is_weighed = _launch(
        "weigh_tokens", waits, *read, losses, scales, shares, scaled, shares.stride(0)
    )
    has_run = has_own and is_weighed and first is not None and again is not None
    return Shares(shares, scaled) if has_run else None


def gradient_of_x(waits: bool, tokens: Tokens, weight: Tensor, sums: Sums) -> Tensor | None:
    x, labels, factors, losses, scales = tokens
    result, of_labels = torch.empty_like(x), weight.index_select(0, labels[:, 0])
    arguments = sums.values, of_labels, losses, factors, scales, sums.factor, result
    return result if _launch("finish_tokens", waits, *arguments) else None


def gradient_of_weight(waits: bool, tokens: Tokens, sums: Sums) -> Tensor | None:
    x, labels, factors, losses, _ = tokens
    # Tokens that do not count would all be the first word's.
    words, order = labels.masked_fill(factors == 0, -1)[:, 0].int().sort(stable=True)
    numbers = torch.arange(len(sums.values) + 1, dtype=words.dtype, device=x.device)
    result, starts = x.new_empty(sums.values.shape), torch.searchsorted(words, numbers)
    arguments = sums.values, x, losses, factors, order, starts, sums.factor, result
    return result if _launch(_finish_words(sums.values.dtype), waits, *arguments) else None


def _finish_words(dtype: torch.dtype) -> str:
    return f"finish_words<{'float' if dtype is torch.float32 else 'tegula::bfloat16_t'}>"


def kernels_for(row: Tensor, sum_types: set[torch.dtype]) -> dict[Hashable, SmallKernel]:
    """For tokens like this row. Without any types of the weight's sums, there are no gradients."""
    entries = ["label_logits", "weigh_tokens"]
    if sum_types:
        entries += "finish_tokens", *map(_finish_words, sum_types)
    device = framework_of("x", row).view("x", row).kernel_device()
    keys = [(entry, _run_of(len(row)), device) for entry in entries]
    return {key: SmallKernel(partial(_load, *key)) for key in keys}


def _run_of(width: int) -> int:
    return 1 if width % _RUN else _RUN


def _load(entry: str, run: int, device: str) -> None:
    source = str(Path(__file__).with_suffix(".cu"))
    program = _native.Program.from_file(source, [f"RUN={run}", f"THREADS={_THREADS}"])
    _loaded[entry, run, device] = program.kernel(device, entry)


def _launch(entry: str, waits: bool, rows: Tensor, *others: Tensor | int) -> bool:
    """With a block for each of the `rows`, whose length in runs is the last argument."""
    framework, run = framework_of("x", rows), _run_of(rows.shape[1])
    values: list[Any] = [
        (value.to_bytes(8, sys.byteorder), _INTEGER)
        if isinstance(value, int)
        else framework.view("an array", value)
        for value in (rows, *others, rows.shape[1] // run)
    ]
    key = entry, run, values[0].kernel_device()

    def launch(must_wait: bool) -> bool:
        if key not in _loaded:
            if not (waits or must_wait):
                return False
            _load(*key)
        grid, block = _native.Dim3(len(rows), 1, 1), _native.Dim3(_THREADS, 1, 1)
        _loaded[key].launch(values, grid, block, 1, 0, framework.current_stream(rows))
        return True

    return _torch_offered.attempt_small(
        rows, key, launch, lambda: SmallKernel(partial(_load, *key))
    )
