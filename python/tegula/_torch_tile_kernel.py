"""A `TileKernel`'s launch as a PyTorch operator, which `torch.compile` can put in a graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tegula._frameworks import framework_of
from tegula._kernels import Grid, tile_kernels

# An operator takes lists of one kind. `kinds` has a letter for each of the kernel's arguments,
# which says from which list it comes.
WRITTEN, READ, NUMBER = "w", "r", "n"

_library = torch.library.Library("tegula", "FRAGMENT")
_library.define(
    "launch_tile_kernel(str key, str kinds, Tensor(a!)[] written, Tensor[] read, Scalar[] numbers, "
    "SymInt[]? grid) -> ()"
)


def _launch(
    key: str,
    kinds: str,
    written: list[Tensor],
    read: list[Tensor],
    numbers: list[Any],
    grid: list[int] | None,
) -> None:
    lists = {WRITTEN: iter(written), READ: iter(read), NUMBER: iter(numbers)}
    arguments = [next(lists[kind]) for kind in kinds]
    tile_kernels[key]._launch_now(arguments, "resident" if grid is None else grid)


def _trace(_key: str, _kinds: str, written: list[Tensor], read: list[Tensor], *_: Any) -> None:
    # The compiler may write to a copy, and the kernel would then not read its own writes.
    if any(torch._C._is_alias_of(output, other) for output in written for other in read):
        raise ValueError(
            "under torch.compile, a tensor that a kernel writes cannot share memory with a const "
            "one.\n  Pass a clone, or declare both parameters without const."
        )


_library.impl("launch_tile_kernel", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("tegula::launch_tile_kernel", _trace, lib=_library)


def _written_parameters(key: str, device: torch.device, count: int) -> tuple[bool, ...]:
    """Only the compiled kernel knows which parameters are const."""
    probe = torch.empty(1, device=device)
    kernel = tile_kernels[key]._loaded(framework_of("", probe).view("", probe).kernel_device())
    return tuple(kernel.may_write(i) for i in range(count))


torch.compiler.assume_constant_result(_written_parameters)


def record(key: str, arguments: Sequence[Any], grid: Grid, stream: Any) -> None:
    """Adds a launch to the graph that is being traced."""
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    numbers = [argument for argument in arguments if isinstance(argument, (int, float))]
    if stream is not None or not tensors or len(tensors) + len(numbers) != len(arguments):
        raise TypeError("under torch.compile, a kernel takes tensors and numbers, and no stream.")
    is_written = _written_parameters(key, tensors[0].device, len(arguments))
    kinds = [
        NUMBER if not isinstance(argument, Tensor) else WRITTEN if is_written[i] else READ
        for i, argument in enumerate(arguments)
    ]
    written = [arguments[i] for i, kind in enumerate(kinds) if kind == WRITTEN]
    read = [arguments[i] for i, kind in enumerate(kinds) if kind == READ]
    extents = None if grid == "resident" else [*grid] if isinstance(grid, Sequence) else [grid]
    with torch.no_grad():
        torch.ops.tegula.launch_tile_kernel(key, "".join(kinds), written, read, numbers, extents)
