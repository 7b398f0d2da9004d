"""The package's own small kernels, which give a block to each row of a contiguous matrix.

Unlike a user's `Kernel`, they need not wait for the compiler.
"""

import struct
from collections.abc import Hashable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tegula import _native, _torch_offered
from tegula._background import SmallKernel
from tegula._frameworks import framework_of
from tegula._torch_speed import is_emulated

_THREADS = 128
_RUN = 8  # elements, which fill whole loads of 16 bytes
_INTEGER, _REAL = 1, 2  # the library's NumberKind

CPP_TYPES = {
    torch.float16: "tegula::half_t",
    torch.bfloat16: "tegula::bfloat16_t",
    torch.float32: "float",
}


def can_run(x: Tensor) -> bool:
    return x.dtype in CPP_TYPES and (x.is_cuda or is_emulated())


def _run_of(width: int) -> int:
    return 1 if width % _RUN else _RUN


class RowKernels:
    """Those of the .cu file beside a module."""

    def __init__(self, module_file: str) -> None:
        self._files = [Path(file).with_suffix(".cu") for file in (__file__, module_file)]
        self._loaded: dict[Hashable, _native.Kernel] = {}

    def wanted(self, entries: Iterable[str], row: Tensor) -> dict[Hashable, SmallKernel]:
        """For rows of this length and device."""
        device = framework_of("x", row).view("x", row).kernel_device()
        keys = ((entry, _run_of(len(row)), device) for entry in entries)
        return {key: SmallKernel(partial(self._load, *key)) for key in keys}

    def launch(self, entry: str, waits: bool, rows: Tensor, *others: Tensor | float) -> bool:
        """Whether it ran. Its last argument is the length of the `rows` in runs.

        An int is passed as an int64_t, and a float as a float.
        """
        framework, run = framework_of("x", rows), _run_of(rows.shape[1])
        values: list[Any] = [
            framework.view("an array", value) if isinstance(value, Tensor) else _number(value)
            for value in (rows, *others, rows.shape[1] // run)
        ]
        key = entry, run, values[0].kernel_device()
        load = partial(self._load, *key)

        def launch(must_wait: bool) -> bool:
            if must_wait and key not in self._loaded:
                load()
            if kernel := self._loaded.get(key):
                grid, block = _native.Dim3(len(rows), 1, 1), _native.Dim3(_THREADS, 1, 1)
                kernel.launch(values, grid, block, 1, 0, framework.current_stream(rows))
            return kernel is not None

        return _torch_offered.attempt_small(rows, key, launch, partial(SmallKernel, load), waits)

    def _load(self, entry: str, run: int, device: str) -> None:
        source = "".join(file.read_text("utf-8") for file in self._files)
        program = _native.Program(source, [f"RUN={run}", f"THREADS={_THREADS}"])
        self._loaded[entry, run, device] = program.kernel(device, entry)


def _number(value: float) -> tuple[bytes, int]:
    if isinstance(value, int):
        return struct.pack("q", value), _INTEGER
    return struct.pack("f", value), _REAL
