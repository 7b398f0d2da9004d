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

_THREADS = 128
_RUN = 8  # elements, in 16 bytes
_INTEGER = 1  # the library's NumberKind

_loaded: dict[Hashable, _native.Kernel] = {}


def takes(x: Tensor) -> bool:
    """bf16 has the range of f32, so the label's logit can take the place of the largest one."""
    return x.dtype is torch.bfloat16 and (x.is_cuda or is_emulated())


def powers(acc: Expression, shift: Any, totals: Any, largest: Any) -> Expression:
    return row_sum(exp(row_max(acc, largest) - shift), totals)


def softmax(multiply: Run, waits: bool, tokens: Tokens, weight: Tensor) -> Shares | None:
    x, labels, factors, losses, scales = tokens
    shares, scaled = new_shares(x, len(weight)), torch.empty_like(x)
    own, largest, spare, totals = (torch.empty_like(factors) for _ in range(4))
    of_labels, redone = weight.index_select(0, labels[:, 0]), x.new_zeros(1, dtype=torch.int32)
    # Both passes are one group of rows, so that the device can leave the second empty. Being one
    # kernel, they sum in one order, and the second finds the largest logit exactly where it was.
    to_shares = partial(multiply, x, weight.mT[None], out=shares, epilogue=powers)
    whole, read = (
        torch.full_like(redone, len(x)),
        (x, labels, factors, own, largest, totals, redone),
    )
    # All kernels are asked for even if one is missing, so that they compile together.
    have_run = (
        _launch("label_logits", waits, x, of_labels, factors, own),
        to_shares(offsets=whole, epilogue_args=(own, totals, largest)) is not None,
        _launch("check_range", waits, own, largest, factors, redone),
        to_shares(offsets=redone, epilogue_args=(largest, totals, spare)) is not None,
        _launch("weigh_tokens", waits, *read, losses, scales, shares, scaled, shares.stride(0)),
    )
    return Shares(shares, scaled) if all(have_run) else None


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
    keys = [("check_range", 1, device), *((entry, _run_of(len(row)), device) for entry in entries)]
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
    load = partial(_load, *key)

    def launch(must_wait: bool) -> bool:
        if must_wait and key not in _loaded:
            load()
        if kernel := _loaded.get(key):
            grid, block = _native.Dim3(len(rows), 1, 1), _native.Dim3(_THREADS, 1, 1)
            kernel.launch(values, grid, block, 1, 0, framework.current_stream(rows))
        return kernel is not None

    return _torch_offered.attempt_small(rows, key, launch, partial(SmallKernel, load), waits)
