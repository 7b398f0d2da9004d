"""Your own kernels, compiled at run time and launched on arrays."""

import operator
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from numbers import Integral, Real
from typing import Any, Generic, Literal, TypeVar
from weakref import WeakValueDictionary

from tegula import _native
from tegula._frameworks import find_framework, framework_of

Extents = int | Sequence[int]
Grid = Extents | Literal["resident"]
Loaded = TypeVar("Loaded", _native.Kernel, _native.TileKernel)


def _dim3(name: str, extents: Extents) -> _native.Dim3:
    values = [*map(operator.index, extents if isinstance(extents, Sequence) else [extents])]
    if not 1 <= len(values) <= 3 or not all(0 <= value < 2**32 for value in values):
        raise ValueError(f"{name} is {extents}; it must be one to three extents below 2^32.")
    return _native.Dim3(*values, *[1] * (3 - len(values)))


def _grid(grid: Grid) -> _native.Dim3 | None:
    return None if grid == "resident" else _dim3("grid", grid)


class _CompiledOnUse(ABC, Generic[Loaded]):
    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        *,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        """Compiles nothing yet: that happens at the first call for each device.

        Args:
            source: C++ text, or the `pathlib.Path` of a file. It is code, so it must be trusted.
            name: the function's C++ name, with its template arguments if it has any.
            defines: macros for the source, by name.
        """
        macros = [f"{macro}={value}" for macro, value in (defines or {}).items()]
        if isinstance(source, str):
            self._program = _native.Program(source, macros)
        else:
            self._program = _native.Program.from_file(os.fspath(source), macros)
        self._name = name
        self._by_device: dict[str, Loaded] = {}

    def _loaded(self, device: str) -> Loaded:
        if device not in self._by_device:
            self._by_device[device] = self._load(device)
        return self._by_device[device]

    @abstractmethod
    def _load(self, device: str) -> Loaded: ...

    @abstractmethod
    def _value(self, name: str, value: Any) -> Any:
        """What the library takes for an argument that is not an array."""

    def _launch(
        self,
        arguments: Iterable[Any],
        stream: Any,
        launch: Callable[[Loaded, list[Any], int], None],
    ) -> None:
        values = list(arguments)
        arrays = {i: value for i, value in enumerate(values) if find_framework(value)}
        if not arrays:
            raise TypeError("a kernel runs where its arrays live, so it needs at least one.")
        first = min(arrays)
        framework = framework_of("an argument", arrays[first])
        framework.check_call()
        context = nullcontext() if stream is None else framework.use_stream(stream, arrays[first])
        with context, framework.without_gradients():
            for i, value in enumerate(values):
                convert = framework.view if i in arrays else self._value
                values[i] = convert(f"argument {i + 1}", value)
            device = values[first].kernel_device()
            for i in arrays:
                if (other := values[i].kernel_device()) != device:
                    raise ValueError(
                        f"argument {i + 1} would run on {other}, but argument {first + 1} on "
                        f"{device}; the arrays must be on one device."
                    )
            kernel = self._loaded(device)
            for i, array in arrays.items():
                if kernel.may_write(i):
                    framework.check_writable(array)
                    framework.note_write(array)
            launch(kernel, values, framework.current_stream(arrays[first]))
            framework.finish(arrays[first])


def _number_kind(value: Any) -> int:
    """The library's NumberKind of a NumPy or ctypes scalar: 1 for an integer, 2 for a float."""
    number = getattr(value, "value", value)
    return 1 if isinstance(number, Integral) else 2 if isinstance(number, Real) else 0


class Kernel(_CompiledOnUse[_native.Kernel]):
    """A kernel written for threads, such as one on the fragments of `<tegula/wmma.hpp>`.

    It runs on the GPU where its arrays live, and for host arrays on the emulator.
    """

    def __call__(
        self,
        *arguments: Any,
        grid: Grid,
        block: Extents,
        cluster: int = 1,
        shared_bytes: int = 0,
        stream: Any = None,
    ) -> None:
        """Launches it on the arrays' current stream, or on `stream`.

        Arguments are not converted. A wrong number or size is refused, and so is an integer for a
        floating-point parameter, or the reverse.

        Args:
            arguments: an array becomes a pointer to its first element. Any other argument has its
                parameter's type already: a NumPy scalar, a ctypes value or bytes.
            grid: in blocks, or "resident" for as many as the device holds at once.
            block: in threads.
            cluster: the blocks of a cluster, along x.
            shared_bytes: of dynamic shared memory.

        Raises:
            RuntimeError: with the compiler's log, or with the emulator's report of a fault.
        """
        shape = _grid(grid), _dim3("block", block), cluster, shared_bytes
        self._launch(
            arguments, stream, lambda kernel, values, raw: kernel.launch(values, *shape, raw)
        )

    def _load(self, device: str) -> _native.Kernel:
        return self._program.kernel(device, self._name)

    def _value(self, name: str, value: Any) -> Any:
        try:
            data = value.tobytes() if hasattr(value, "tobytes") else memoryview(value).tobytes()
            return data, _number_kind(value)
        except TypeError:
            raise TypeError(
                f"{name} is of type {type(value).__name__}, which has no C++ type.\n  Pass an "
                "array, or a value of the parameter's type, such as numpy.int32(3) or "
                "ctypes.c_float(1.5)."
            ) from None


def _is_torch_compiling(arguments: Iterable[Any]) -> bool:
    """Not for an export, which could not find the kernel again in another process."""
    # PyTorch 2.11 cannot trace a look at sys.modules, and takes any compile for is_exporting().
    for argument in arguments:
        if hasattr(argument, "requires_grad") and hasattr(argument, "is_cuda"):
            import torch

            return torch.compiler.is_dynamo_compiling() and not torch.compiler._is_exporting_flag
    return False


# A compiled graph cannot hold a kernel, so it holds its key.
tile_kernels: "WeakValueDictionary[str, TileKernel]" = WeakValueDictionary()


class TileKernel(_CompiledOnUse[_native.TileKernel]):
    """A function on the tiles of `<tegula/tile.hpp>`.

    It runs on the GPU where its arrays live, and for host arrays on the emulator.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        *,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        """Takes C++ text or a `pathlib.Path`, the function's name and macros, as `Kernel` does."""
        super().__init__(source, name, defines=defines)
        self._key = uuid.uuid4().hex
        tile_kernels[self._key] = self

    def __call__(self, *arguments: Any, grid: Grid, stream: Any = None) -> None:
        """Launches it on the arrays' current stream, or on `stream`.

        Args:
            arguments: an array for each span or pointer, of its element type and rank; a number
                for each number; and bytes for a struct.
            grid: as `bid()` counts, or "resident" for as many blocks as the device holds at once.

        Raises:
            RuntimeError: with the compiler's log, or with the emulator's report of a fault.
        """
        if _is_torch_compiling(arguments):
            from tegula._torch_tile_kernel import record

            record(self._key, arguments, grid, stream)
        else:
            self._launch_now(arguments, grid, stream)

    def _launch_now(self, arguments: Iterable[Any], grid: Grid, stream: Any = None) -> None:
        blocks = _grid(grid)
        self._launch(
            arguments, stream, lambda kernel, values, raw: kernel.launch(values, blocks, raw)
        )

    def _load(self, device: str) -> _native.TileKernel:
        return self._program.tile_kernel(device, self._name)

    def _value(self, name: str, value: Any) -> Any:
        return value
