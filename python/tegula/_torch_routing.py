"""Sorts tokens by their experts, and adds up the experts' results.

The host waits neither for the device nor for the compiler, for which PyTorch stands in.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tegula import _native, _torch_offered, _torch_products
from tegula import _torch_stand_ins as stand_ins
from tegula._background import SmallKernel
from tegula._frameworks import framework_of
from tegula._torch_operator import define

# The fields of a `Routing`, in an operator's schema.
ROUTING = "Tensor offsets, Tensor places, Tensor sources, Tensor tokens"


class Routing(NamedTuple):
    """A choice is one token's use of one expert. What belongs to no expert is -1."""

    offsets: Tensor  # the end of each expert's rows
    rows: Tensor  # tokens x k: the row of each choice
    sources: Tensor  # the choice of each row, in a column
    tokens: Tensor  # and its token

    def experts(self, choices: Tensor) -> Tensor:
        """That of each row, or 0."""
        return choices.flatten()[self.sources[:, 0]].masked_fill(self.sources[:, 0] < 0, 0)


def route_kernel(device: torch.device) -> SmallKernel:
    choices = torch.empty(1, 1, dtype=torch.int32, device=device)
    return SmallKernel(
        partial(_native.warm_route, framework_of("choices", choices).describe("choices", choices))
    )


def sum_kernel(x: Tensor, indices: Tensor, weights: Tensor | None) -> SmallKernel:
    describe = partial(framework_of("x", x).describe, "x")
    out = x.new_empty((len(indices), x.shape[1]), device="meta")
    of_weights = None if weights is None else describe(weights)
    return SmallKernel(
        partial(_native.warm_sum_rows, describe(x), describe(indices), of_weights, describe(out))
    )


def trace_route(choices: Tensor, experts: int) -> tuple[Tensor, ...]:
    column = choices.numel(), 1
    shapes = (experts,), choices.shape, column, column
    return tuple([choices.new_empty(shape, dtype=torch.int32) for shape in shapes])


def _compute_route(choices: Tensor, experts: int) -> tuple[Tensor, ...]:
    framework, parts = framework_of("choices", choices), trace_route(choices, experts)
    if choices.dtype is torch.int64 and choices.numel() > 0:
        choices = choices.unsqueeze(-1).view(torch.int32)[..., 0]  # the low halves, with no kernel
    offsets, rows, sources, tokens = map(framework.view_new, parts)
    view = framework.view("choices", choices.int())
    stream = framework.current_stream(choices)
    run = partial(_native.route, view, offsets, rows, sources, tokens, stream)
    has_run = _torch_offered.attempt_small(
        choices, choices.device, run, partial(route_kernel, choices.device)
    )
    return parts if has_run else stand_ins.route(choices.int(), experts)


_route = define(
    "route(Tensor choices, int experts) -> (Tensor, Tensor, Tensor, Tensor)",
    _compute_route,
    trace_route,
)


def route(choices: Tensor, experts: int) -> Routing:
    return Routing(*_route(choices, experts))


def _trace_sum(x: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return x.new_empty((indices.shape[0], x.shape[1]))


def _compute_sum(x: Tensor, indices: Tensor, weights: Tensor | None, uses: Tensor | None) -> Tensor:
    framework, out = framework_of("x", x), _trace_sum(x, indices)
    run = partial(
        _native.sum_rows,
        framework.view("x", x),
        framework.view("indices", indices),
        None if weights is None else framework.view("weights", weights),
        framework.view_new(out),
        framework.current_stream(out),
    )
    layout = x.shape[1], x.stride(), x.data_ptr() % 16
    key = x.device, x.dtype, layout, indices.shape[1], weights is None or weights.dtype
    has_run = _torch_offered.attempt_small(x, key, run, partial(sum_kernel, x, indices, weights))
    return out if has_run else stand_ins.sum_rows(x, indices, weights)


def _save_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, indices, weights, uses = inputs
    ctx.save_for_backward(
        x if weights is not None and weights.requires_grad else None, indices, weights, uses
    )


def _summed(x: Tensor, indices: Tensor, weights: Tensor | None) -> Any:
    if torch.is_grad_enabled():  # for a second derivative
        return stand_ins.sum_rows(x, indices, weights)
    return sum_rows(x, indices, weights, None)


def _differentiate_sum(ctx: Any, grad: Tensor) -> _torch_products.Gradients:
    x, indices, weights, uses = ctx.saved_tensors
    k = indices.shape[1]
    targets = uses if k == 1 else uses.div(k, rounding_mode="floor")
    grad_x = grad_weights = None
    if ctx.needs_input_grad[0]:
        grad_x = _summed(grad, targets, None if weights is None else weights.flatten()[uses])
    if ctx.needs_input_grad[2]:
        picked = _summed(x, indices.reshape(-1, 1), None).view(*indices.shape, x.shape[1])
        dots = _torch_offered.multiply("full", picked, grad[..., None], None)
        grad_weights = dots[..., 0].to(weights.dtype)
    return grad_x, None, grad_weights, None


# Row i is the sum of weights[i, j] * x[indices[i, j]]. For the gradient, which then needs no
# atomics, `uses` lists for each row of x its places in the flattened `indices`.
sum_rows = define(
    "sum_rows(Tensor x, Tensor indices, Tensor? weights, Tensor? uses) -> Tensor",
    _compute_sum,
    _trace_sum,
    _save_sum,
    _differentiate_sum,
)


def dispatch(x: Tensor, routing: Routing) -> Tensor:
    """Each expert's tokens, one expert after another."""
    rows: Tensor = sum_rows(x, routing.tokens, None, routing.rows)
    return rows


def in_rows(weights: Tensor, routing: Routing) -> Tensor:
    """A column with the weight of each row's choice."""
    column: Tensor = sum_rows(
        weights.reshape(-1, 1), routing.sources, None, routing.rows.reshape(-1, 1)
    )
    return column


def in_choices(column: Tensor, routing: Routing) -> Tensor:
    """The reverse: a column with the value of each choice's row."""
    result: Tensor = sum_rows(column, routing.rows.reshape(-1, 1), None, routing.sources)
    return result


def combine(rows: Tensor, routing: Routing, weights: Tensor | None) -> Tensor:
    result: Tensor = sum_rows(rows, routing.rows, weights, routing.sources)
    return result
