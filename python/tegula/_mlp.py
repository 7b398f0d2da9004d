"""What both passes of a gated MLP, or of a mixture of them, are told of it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tegula._torch_autocast import plain_mode
from tegula._torch_offered import attempt_product
from tegula._torch_products import ACTIVATIONS

# The fields of an `Mlp` from `down` to `precision`, in an operator's schema.
TAIL = "Tensor down, Tensor? offsets, str activation, str? precision"


class Mlp(NamedTuple):
    """`(activation(x @ gate.mT) * (x @ up.mT) * weights) @ down.mT`."""

    first: Any  # the gate's rows, and then the up projection's if there is no `up`
    up: Tensor | None
    down: Tensor
    offsets: Tensor | None  # the end of each expert's rows
    activation: str
    precision: str | None
    weights: Tensor | None = None  # a column, with a factor for each row

    def firsts(self) -> tuple[Tensor, ...]:
        return (self.first,) if self.up is None else (self.first, self.up)

    def gate_and_up(self) -> tuple[Tensor, ...]:
        """As the right operands of their products."""
        both = self.first.chunk(2, -2) if self.up is None else self.firsts()
        return both[0].mT, both[1].mT


def as_matrix(x: Tensor) -> Tensor:
    """A sparse gradient cannot be reshaped."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def parts_of(sums: Tensor, count: int = 2) -> Any:
    """As `chunk`, whose derivative refuses f16 under the CPU's autocast to bf16."""
    return sums.tensor_split(count, 1)


def hidden_of(sums: Tensor, mlp: Mlp) -> Tensor:
    gate, up = parts_of(sums)
    hidden: Tensor = ACTIVATIONS[mlp.activation][0](gate) * up
    return hidden if mlp.weights is None else (hidden * mlp.weights).to(sums.dtype)


def plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(first: Tensor, *rest: Any) -> Any:
        if not (torch.is_grad_enabled() or torch._C._is_any_autocast_enabled()):
            return function(attempt_product, first, *rest)
        with plain_mode(first):
            return function(attempt_product, first, *rest)

    return call
