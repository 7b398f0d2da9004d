"""The backward pass of an expert layer.

It is two operators, each one native call, so that a compiled graph can free what the first has
used. The gradients that they leave out are empty.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from tegula import _mlp_gradients
from tegula._frameworks import framework_of
from tegula._mlp import Mlp
from tegula._mlp_gradients import Kept, can_fuse, new_gradient, or_empty
from tegula._torch_autocast import plain_mode
from tegula._torch_offered import by_shortcut
from tegula._torch_operator import define, wanted_gradients
from tegula._torch_products import Gradients, wide_type
from tegula._torch_routing import ROUTING, Routing, combine, dispatch, in_choices


def _down_in_steps(
    grad: Tensor, kept: Kept, mlp: Mlp, routing: Routing, is_fused: bool, goes_on: bool
) -> tuple[Any, ...]:
    of_down, of_sums, of_column = _mlp_gradients.through_down(
        dispatch(grad, routing), kept, mlp, is_fused, goes_on
    )
    return of_down, of_sums, None if of_column is None else in_choices(of_column, routing)


def _first_in_steps(
    of_sums: Tensor, kept: Kept, mlp: Mlp, routing: Routing, is_fused: bool
) -> Gradients:
    of_rows, of_first, _ = _mlp_gradients.through_first(of_sums, kept, mlp, is_fused)
    return None if of_rows is None else combine(of_rows, routing, None), of_first


def _trace_down(
    grad: Tensor,
    sums: Tensor,
    hidden: Tensor | None,
    down: Tensor,
    goes_on: bool,
    is_by_columns: bool,
    *_: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    of_down = new_gradient(grad, None if hidden is None else down.shape, is_by_columns)
    if not goes_on:
        return of_down, grad.new_empty(0), grad.new_empty(0)
    of_weights = grad.new_empty((sums.shape[0], 1), dtype=wide_type(grad))
    return of_down, grad.new_empty(sums.shape), of_weights


def _compute_down(grad: Tensor, *fields: Any) -> tuple[Tensor, ...]:
    sums, hidden, down, goes_on, is_by_columns, column, activation, *rest = fields
    shortcut, routing = framework_of("grad", grad).expert_training_shortcuts[1], Routing(*rest)
    places = routing.rows.reshape(-1, 1)
    tensors = sums if goes_on else None, hidden, down, column, places, routing.tokens
    made = _trace_down(grad, *fields)
    if by_shortcut(shortcut, grad, tensors, routing.offsets, activation, is_by_columns, made):
        return made
    del made
    kept = Kept(None, sums, hidden, 1, is_by_columns)
    mlp = Mlp(None, None, down, routing.offsets, activation, None, column)
    with plain_mode(grad):
        return or_empty(grad, _down_in_steps(grad, kept, mlp, routing, True, goes_on))


# Gives the gradient of `down`, and if it `goes_on` those of the sums and of each choice's weight.
_through_down = define(
    "experts_through_down(Tensor grad, Tensor sums, Tensor? hidden, Tensor down, bool goes_on, "
    f"bool is_by_columns, Tensor column, str activation, {ROUTING}) -> (Tensor, Tensor, Tensor)",
    _compute_down,
    _trace_down,
)


def _trace_first(
    of_sums: Tensor, rows: Tensor | None, first: Tensor | None, is_by_columns: bool, *rest: Tensor
) -> tuple[Tensor, Tensor]:
    routing = Routing(*rest)
    shape = None if rows is None else (routing.offsets.shape[0], of_sums.shape[1], rows.shape[1])
    return (
        of_sums.new_empty((0,) if first is None else (routing.rows.shape[0], first.shape[2])),
        new_gradient(of_sums, shape, is_by_columns),
    )


def _compute_first(
    of_sums: Tensor, rows: Tensor | None, first: Any, is_by_columns: bool, *rest: Tensor
) -> tuple[Tensor, ...]:
    shortcut = framework_of("of_sums", of_sums).expert_training_shortcuts[2]
    routing = Routing(*rest)
    tensors = rows, first, routing.rows
    found = by_shortcut(shortcut, of_sums, tensors, routing.offsets, is_by_columns)
    if found is None:
        kept = Kept(rows, of_sums, None, 1, is_by_columns)
        mlp = Mlp(first, None, None, routing.offsets, "", None)
        with plain_mode(of_sums):
            found = _first_in_steps(of_sums, kept, mlp, routing, True)
    return or_empty(of_sums, found)


# Gives the gradients of x and of `first`.
_through_first = define(
    "experts_through_first(Tensor of_sums, Tensor? rows, Tensor? first, bool is_by_columns, "
    f"{ROUTING}) -> (Tensor, Tensor)",
    _compute_first,
    _trace_first,
)


@register_flop_formula(torch.ops.tegula.experts_through_down)  # type: ignore[misc, unused-ignore]
def _count_down(
    grad: torch.Size, sums: torch.Size, hidden: Any, down: Any, goes_on: bool, *_: Any, **__: Any
) -> int:
    return int(sums[0] * sums[1] * grad[1] * (goes_on + (hidden is not None)))


@register_flop_formula(torch.ops.tegula.experts_through_first)  # type: ignore[misc, unused-ignore]
def _count_first(of_sums: torch.Size, rows: Any, first: Any, *_: Any, **__: Any) -> int:
    widths = [shape[-1] for shape in (rows, first) if shape is not None]
    return int(2 * of_sums[0] * of_sums[1] * sum(widths))


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, _, _, first, down, ctx.activation = inputs
    _, rows, column, sums, hidden, *routing = output
    ctx.is_by_columns = first.stride(-1) != 1
    ctx.mark_non_differentiable(hidden)
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(
        rows if first.requires_grad else None,
        first if x.requires_grad else None,
        hidden if down.requires_grad else None,
        down,
        column,
        sums,
        *routing,
    )


def differentiate(ctx: Any, grad: Tensor | None, *others: Tensor | None) -> Gradients:
    """The rows, their weights and the sums have gradients of their own in a second derivative."""
    rows, first, hidden, down, column, sums, *rest = ctx.saved_tensors
    needs, routing, is_by_columns = wanted_gradients(ctx), Routing(*rest), ctx.is_by_columns
    needs_x, _, needs_weights, needs_first, needs_down, _ = needs
    rows, first = rows if needs_first else None, first if needs_x else None
    hidden, goes_on = hidden if needs_down else None, needs_x or needs_first or needs_weights
    of_x = of_first = None
    if grad is not None and all(own is None for own in others) and can_fuse(grad):
        fields = sums, hidden, down, goes_on, is_by_columns, column, ctx.activation
        of_down, of_sums, of_weights = _through_down(grad, *fields, *routing)
        if needs_x or needs_first:
            of_x, of_first = _through_first(of_sums, rows, first, is_by_columns, *routing)
    else:
        kept = Kept(rows, sums, hidden, 1, is_by_columns)
        mlp = Mlp(first, None, down, routing.offsets, ctx.activation, None, column)
        of_x, of_weights, of_first, of_down = _differentiable(grad, others, kept, mlp, routing)
    if needs_weights:
        of_weights = of_weights.view(routing.rows.shape).to(column.dtype)
    of_inputs = of_x, None, of_weights, of_first, of_down, None
    return tuple([y if need else None for y, need in zip(of_inputs, needs, strict=True)])


def _differentiable(
    grad: Tensor | None, others: Gradients, kept: Kept, mlp: Mlp, routing: Routing
) -> tuple[Any, ...]:
    """The gradients of x, the weights, `first` and `down`."""
    own_of_rows, own_of_column, own_of_sums = others[:3]
    if grad is None:
        grad = kept.sums.new_zeros(len(routing.rows), mlp.down.shape[1])
    of_down, of_sums, of_weights = _down_in_steps(grad, kept, mlp, routing, False, True)
    if own_of_sums is not None:
        of_sums = of_sums + own_of_sums
    of_x, of_first = _first_in_steps(of_sums, kept, mlp, routing, False)
    if own_of_rows is not None and of_x is not None:
        of_x = of_x + combine(own_of_rows, routing, None)
    if own_of_column is not None:
        of_weights = of_weights + in_choices(own_of_column, routing)
    return of_x, of_weights, of_first, of_down
