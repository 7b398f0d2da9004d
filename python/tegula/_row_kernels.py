"""The package's own small kernels, which give a block to each row of a contiguous matrix.

Unlike a user's `Kernel`, they need not wait for the compiler.
"""

import os
import struct
from collections.abc import Hashable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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


class Loaded(NamedTuple):
    kernel: _native.Kernel
    threads: int
    run: int


def can_run(x: Tensor) -> bool:
    return x.dtype in CPP_TYPES and (x.is_cuda or is_emulated())


def is_dense(x: Tensor) -> bool:
    """Whether a kernel can move its elements in runs."""
    return bool(x.is_contiguous() and x.data_ptr() % _torch_offered.ALIGNMENT_THAT_COUNTS == 0)


def _run_of(width: int) -> int:
    return 1 if width % _RUN else _RUN


def _key(entry: str, width: int, beside: Tensor) -> tuple[str, int, Hashable]:
    place = beside.device if beside.is_cuda else os.environ.get("TEGULA_DEVICE")
    return entry, _run_of(width), place


class RowKernels:
    """Those of the .cu file beside a module."""

    def __init__(self, module_file: str) -> None:
        self._files = [Path(file).with_suffix(".cu") for file in (__file__, module_file)]
        self._loaded: dict[Hashable, Loaded] = {}

    def wanted(self, entries: Iterable[str], row: Tensor) -> dict[Hashable, SmallKernel]:
        """For rows of this length and device."""
        keys = (_key(entry, len(row), row) for entry in entries)
        return {key: self._compilation(key, row) for key in keys}

    def loaded(self, entry: str, width: int, beside: Tensor) -> Loaded | None:
        """For a native call that launches it, once `launch` or `warm` has had it compiled."""
        return self._loaded.get(_key(entry, width, beside))

    def launch(self, entry: str, waits: bool, rows: Tensor, *others: Tensor | float) -> bool:
        """Whether it ran. Its last argument is the length of the `rows` in runs.

        An int is passed as an int64_t, and a float as a float.
        """
        framework, (count, width) = framework_of("x", rows), rows.shape
        values: list[Any] = [
            framework.view("an array", value) if isinstance(value, Tensor) else _number(value)
            for value in (rows, *others, width // _run_of(width))
        ]
        key = _key(entry, width, rows)
        compilation = partial(self._compilation, key, rows)

        def launch(must_wait: bool) -> bool:
            if must_wait and key not in self._loaded:
                compilation().load()
            if loaded := self._loaded.get(key):
                grid, block = _native.Dim3(count, 1, 1), _native.Dim3(_THREADS, 1, 1)
                loaded.kernel.launch(values, grid, block, 1, 0, framework.current_stream(rows))
            return loaded is not None

        return _torch_offered.attempt_small(rows, key, launch, compilation, waits)

    def _compilation(self, key: tuple[str, int, Hashable], beside: Tensor) -> SmallKernel:
        (entry, run, _), device = key, framework_of("x", beside).view("x", beside).kernel_device()

        def load() -> None:
            source = "".join(file.read_text("utf-8") for file in self._files)
            program = _native.Program(source, [f"RUN={run}", f"THREADS={_THREADS}"])
            self._loaded[key] = Loaded(program.kernel(device, entry), _THREADS, run)

        return SmallKernel(load)


def _number(value: float) -> tuple[bytes, int]:
    if isinstance(value, int):
        return struct.pack("q", value), _INTEGER
    return struct.pack("f", value), _REAL
