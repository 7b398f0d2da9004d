"""The gates of expert layers, as epilogues and in PyTorch's terms."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from tegula import _torch_products, epilogue
from tegula._torch_offered import Run, attempt_product
from tegula._torch_operator import define


def _clamped_swiglu(alpha: float, limit: float, gate: Any, up: Any) -> Any:
    gate, up = epilogue.min(gate, limit), epilogue.max(epilogue.min(up, limit), -limit)
    # gate * sigmoid(alpha * gate), which reads the gate once.
    return epilogue.silu(gate * alpha) * (up + 1) * (1 / alpha)


@cache
def gate_keywords(activation: str, *constants: float) -> dict[str, Any]:
    """What the gated operator does with its two sums, in Tegula's terms."""
    if activation == "clamped_swiglu":
        return {"combine": partial(_clamped_swiglu, *constants)}
    return {"activation": activation}


def gate_of(activation: str, constants: Sequence[float]) -> Callable[[Tensor, Tensor], Tensor]:
    """The same in PyTorch's terms."""

    def combine(gate: Tensor, up: Tensor) -> Any:
        if activation != "clamped_swiglu":
            return _torch_products.ACTIVATIONS[activation][0](gate) * up
        alpha, limit = constants
        gate = gate.clamp(max=limit)
        return (up.clamp(-limit, limit) + 1) * (gate * torch.sigmoid(gate * alpha))

    return combine


@cache
def _of_two_terms(activation: str, *constants: float) -> Callable[..., Any]:
    combine = gate_keywords(activation, *constants)["combine"]
    return lambda _, gate, up: combine(gate, up)


def run_gate(run: Run, gate: Tensor, up: Tensor, activation: str, *constants: float) -> Any:
    """A product with no depth is its epilogue alone."""
    function = _of_two_terms(activation, *constants)
    return run(gate[:, :0], gate[:0], epilogue=function, epilogue_args=(gate, up))


def _compute_gate(gate: Tensor, up: Tensor, activation: str, constants: Sequence[float]) -> Any:
    with torch.no_grad():
        result = run_gate(attempt_product, gate, up, activation, *constants)
        return gate_of(activation, constants)(gate, up).contiguous() if result is None else result


# One kernel for a gate with constants, whose two sums come from interleaved columns.
apply_gate = define(
    "apply_gate(Tensor gate, Tensor up, str activation, float[] constants) -> Tensor",
    _compute_gate,
    lambda gate, *_: gate.new_empty(gate.shape),
)
