"""gpt-oss's gate: as an epilogue, in PyTorch's terms, and as a kernel of its own.

Its float weights have the gate's and the up projection's columns in turns, which no gated product
can read in place.
"""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from tegula import epilogue
from tegula._background import SmallKernel
from tegula._row_kernels import CPP_TYPES, Loaded, RowKernels, can_run

NAME = "clamped_swiglu"

_kernels = RowKernels(__file__)


def takes(*constants: Any) -> bool:
    """Whether alpha and the limit are positive numbers within f32, and so no learned tensors."""
    return all(isinstance(value, int | float) and 1e-30 < value < 1e30 for value in constants)


def as_epilogue(alpha: float, limit: float, gate: Any, up: Any) -> Any:
    gate, up = epilogue.min(gate, limit), epilogue.max(epilogue.min(up, limit), -limit)
    # gate * sigmoid(alpha * gate), which reads the gate once.
    return epilogue.silu(gate * alpha) * (up + 1) * (1 / alpha)


def by_pytorch(alpha: float, limit: float, gate: Tensor, up: Tensor) -> Tensor:
    gate = gate.clamp(max=limit)
    return (up.clamp(-limit, limit) + 1) * (gate * torch.sigmoid(gate * alpha))


def of_alternating(alpha: float, limit: float, sums: Tensor) -> Tensor:
    """`sums` is a product's new result."""
    # Autograd needs PyTorch's steps, and the compiler joins them itself.
    if not (sums.requires_grad or torch.compiler.is_compiling()) and can_run(sums) and sums.numel():
        hidden = sums.new_empty(len(sums), sums.shape[1] // 2)
        if _kernels.launch(_entry(sums.dtype), False, hidden, sums.contiguous(), alpha, limit):
            return hidden
    return by_pytorch(alpha, limit, sums[:, ::2], sums[:, 1::2])


def loaded(x: Tensor, width: int) -> Loaded | None:
    """The kernel for results of that width beside x, if it is there yet."""
    return _kernels.loaded(_entry(x.dtype), width, x) if x.dtype in CPP_TYPES else None


def kernels_for(row: Tensor) -> dict[Hashable, SmallKernel]:
    """For results like this row."""
    return _kernels.wanted([_entry(row.dtype)], row) if can_run(row) else {}


def _entry(dtype: torch.dtype) -> str:
    return f"clamped_swiglu<{CPP_TYPES[dtype]}>"
