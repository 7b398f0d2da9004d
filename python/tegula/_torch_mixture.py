"""An expert layer whose gate an epilogue can do, and which has no biases.

`first` is (experts, K, 2N), with the gate before the up projection, and `down` is (experts, N, K).
"""

from typing import Any

import torch
from torch import Tensor

from tegula import _torch_offered
from tegula._frameworks import framework_of
from tegula._mlp import Mlp
from tegula._torch_mlp import gated_mlp
from tegula._torch_offered import by_shortcut
from tegula._torch_operator import define
from tegula._torch_routing import combine, dispatch, in_rows, route


def mix_at_once(x: Tensor, *arguments: Any) -> Tensor | None:
    """TorchShortcut::mix_experts, or None while any kernel is missing."""
    result: Tensor | None = by_shortcut(framework_of("x", x).experts_shortcut, x, *arguments)
    return result


def _compute(
    x: Tensor, choices: Tensor, weights: Tensor, first: Tensor, down: Tensor, activation: str
) -> Tensor:
    result = mix_at_once(x, choices, weights, first, down, False, activation)
    if result is not None:
        return result
    # These steps ask for the kernels that are missing, and PyTorch stands in for them.
    with torch.no_grad():
        routing = route(choices, len(first))
        hidden = _torch_offered.gated_matmul(
            dispatch(x, routing), *first.chunk(2, -1), routing.offsets, activation, False, None
        )[0]
        rows = _torch_offered.grouped_matmul(hidden.to(down.dtype), down, routing.offsets, None)
        return combine(rows, routing, weights)


_inferred = define(
    "mix_experts(Tensor x, Tensor choices, Tensor weights, Tensor first, Tensor down, "
    "str activation) -> Tensor",
    _compute,
    lambda x, choices, weights, first, down, activation: x.new_empty(x.shape[0], down.shape[2]),
)


def weighs_early(dtype: torch.dtype) -> bool:
    """Whether training applies the routing weights before the down projection. f16 lacks range."""
    return dtype is not torch.float16


def mix(
    x: Tensor, choices: Tensor, weights: Tensor, first: Tensor, down: Tensor, activation: str
) -> Tensor:
    if not (torch.is_grad_enabled() and any(y.requires_grad for y in (x, weights, first, down))):
        result: Tensor = _inferred(x, choices, weights, first, down, activation)
        return result
    routing = route(choices, first.shape[0])
    early = in_rows(weights, routing) if weighs_early(x.dtype) else None
    mlp = Mlp(first.mT, None, down.mT, routing.offsets, early, activation, None)
    return combine(
        gated_mlp(dispatch(x, routing), mlp), routing, weights if early is None else None
    )
