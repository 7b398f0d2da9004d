"""An expert layer whose gate an epilogue can do, and which has no biases.

`first` is (experts, K, 2N), with the gate before the up projection, and `down` is (experts, N, K).
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from tegula import _mixture_gradients, _torch_mlp, _torch_offered
from tegula._frameworks import framework_of
from tegula._mlp import Mlp
from tegula._torch_offered import by_shortcut
from tegula._torch_operator import define
from tegula._torch_routing import combine, dispatch, in_rows, route, trace_route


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


def _trace_trained(
    x: Tensor, choices: Tensor, weights: Tensor, first: Tensor, down: Tensor, activation: str
) -> tuple[Tensor, ...]:
    count, (experts, width, depth) = choices.numel(), down.shape
    return (
        x.new_empty(x.shape[0], width),
        x.new_empty(count, x.shape[1]),
        weights.new_empty(count, 1),
        x.new_empty(count, 2 * depth),
        x.new_empty(count, depth),
        *trace_route(choices, experts),
    )


def _compute_trained(
    x: Tensor, choices: Tensor, weights: Tensor, first: Tensor, down: Tensor, activation: str
) -> tuple[Tensor, ...]:
    shortcut = framework_of("x", x).expert_training_shortcuts[0]
    made = _trace_trained(x, choices, weights, first, down, activation)
    if by_shortcut(shortcut, x, choices, (weights.reshape(-1, 1), first, down), activation, made):
        return made
    del made
    with torch.no_grad():
        routing = route(choices, len(first))
        rows, column = dispatch(x, routing), in_rows(weights, routing)
        mlp = Mlp(first, None, down, routing.offsets, activation, None, column)
        results, sums, hidden = _torch_mlp.in_steps(rows, *mlp)
        return combine(results, routing, None), rows, column, sums, hidden, *routing


# Its weights are transposed, as an `Mlp` has them. Also gives each expert's tokens, their routing
# weights, the two sums, the hidden values and the `Routing`.
_trained = define(
    "train_experts(Tensor x, Tensor choices, Tensor weights, Tensor first, Tensor down, "
    f"str activation) -> ({', '.join(['Tensor'] * 9)})",
    _compute_trained,
    _trace_trained,
    _mixture_gradients.save,
    _mixture_gradients.differentiate,
)


@register_flop_formula(torch.ops.tegula.train_experts)  # type: ignore[misc, unused-ignore]
def _count(x: torch.Size, choices: torch.Size, *rest: Any, **_: Any) -> int:
    width, depth = rest[2][1:]
    return int(2 * choices[0] * choices[1] * depth * (2 * x[1] + width))


def weighs_early(dtype: torch.dtype) -> bool:
    """Whether training applies the routing weights before the down projection. f16 lacks range."""
    return dtype is not torch.float16


def mix(
    x: Tensor, choices: Tensor, weights: Tensor, first: Tensor, down: Tensor, activation: str
) -> Tensor:
    if not (torch.is_grad_enabled() and any(y.requires_grad for y in (x, weights, first, down))):
        result: Tensor = _inferred(x, choices, weights, first, down, activation)
        return result
    if weighs_early(x.dtype):
        result = _trained(x, choices, weights, first.mT, down.mT, activation)[0]
        return result
    routing = route(choices, first.shape[0])
    mlp = Mlp(first.mT, None, down.mT, routing.offsets, activation, None)
    return combine(_torch_mlp.gated_mlp(dispatch(x, routing), mlp), routing, weights)
