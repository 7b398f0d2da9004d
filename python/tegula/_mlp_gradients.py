"""The backward pass of a gated MLP, or of a mixture of them.

It needs no element-wise kernel: the gate's derivatives are the epilogue of the down projection's.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils.flop_counter import register_flop_formula

from tegula import _torch_offered, epilogue
from tegula import _torch_stand_ins as stand_ins
from tegula._call import options_of
from tegula._frameworks import framework_of
from tegula._mlp import TAIL, Mlp, as_matrix, hidden_of, parts_of, plainly
from tegula._torch_autocast import plain_mode
from tegula._torch_offered import Run, attempt_product, by_shortcut
from tegula._torch_operator import define, wanted_gradients
from tegula._torch_products import ACTIVATIONS, Gradients, wide_type
from tegula._torch_rule import takes
from tegula.epilogue import Expression, row_sum


class Kept(NamedTuple):
    """A tensor is None, here and in the `Mlp`, if no gradient that it serves is wanted."""

    x: Tensor | None
    sums: Tensor
    hidden: Tensor | None
    first_count: int
    is_by_columns: bool


def _gate_derivatives(
    acc: Expression, activation: str, sums: Any, of_up: Tensor, weights: Any, of_weights: Any
) -> tuple[Expression, ...]:
    gate, up = sums
    active = getattr(epilogue, activation)(gate)
    slope = getattr(epilogue, f"{activation}_derivative")(gate)
    if weights is None:
        return epilogue.save(acc * active, of_up), acc * up * slope
    weighted = acc * weights
    total = row_sum(acc * active * up, of_weights)
    return total, epilogue.save(weighted * active, of_up), weighted * up * slope


def _gate_derivatives_by_pytorch(
    of_hidden: Tensor, sums: Tensor, mlp: Mlp
) -> tuple[Tensor, Tensor]:
    """They can be differentiated again."""
    (gate, up), (activate, differentiate) = parts_of(sums), ACTIVATIONS[mlp.activation]
    active, of_weights = activate(gate), sums.new_empty(0, dtype=wide_type(sums))
    if mlp.weights is not None:
        of_weights = (of_hidden * (active * up).to(of_weights.dtype)).sum(1, keepdim=True)
        of_hidden = (of_hidden * mlp.weights).to(sums.dtype)
    return torch.cat((differentiate(of_hidden * up, gate), of_hidden * active), 1), of_weights


def _trace_gate_gradient(grad: Tensor, sums: Tensor, *tail: Any) -> tuple[Tensor, Tensor]:
    shape = (0,) if Mlp(None, None, *tail).weights is None else (sums.shape[0], 1)
    return sums.new_empty(sums.shape), sums.new_zeros(shape, dtype=wide_type(sums))


def gate_gradient(run: Run, grad: Tensor, sums: Tensor, *tail: Any) -> tuple[Tensor, Tensor]:
    """`tail` is the fields of an `Mlp` from `down` on."""
    mlp = Mlp(None, None, *tail)
    of_sums, of_weights = _trace_gate_gradient(grad, sums, *tail)
    of_gate, of_up = of_sums.chunk(2, 1)
    has_run = run(
        grad,
        mlp.down,
        offsets=mlp.offsets,
        precision=mlp.precision,
        out=of_gate,
        epilogue=_gate_derivatives,
        epilogue_args=(mlp.activation, sums.chunk(2, 1), of_up, mlp.weights, of_weights),
    )
    if has_run is not None:
        return of_sums, of_weights
    of_hidden = stand_ins.product(grad, mlp.down, None, mlp.offsets)
    return _gate_derivatives_by_pytorch(of_hidden, sums, mlp)


def input_gradient(
    run: Run, of_sums: Tensor, gate: Tensor, up: Tensor, precision: str | None
) -> Tensor:
    """Where the two weights lie apart, the second product adds to the first."""
    (of_gate, of_up), run = of_sums.chunk(2, 1), partial(run, precision=precision)
    total = run(of_gate, gate)
    if total is None:
        total = stand_ins.product(of_gate, gate)
    if run(of_up, up, out=total, c=total, beta=1) is None:
        total.addmm_(of_up, up)
    return total


# Gives the gradients of the two sums, side by side, and that of the rows' weights.
_gate_gradient = define(
    f"gate_gradient(Tensor grad, Tensor sums, {TAIL}, Tensor? weights) -> (Tensor, Tensor)",
    plainly(gate_gradient),
    _trace_gate_gradient,
)


def gradient_of_weight(
    multiply: Any, grad: Tensor, a: Tensor, offsets: Tensor | None, is_by_columns: bool
) -> Any:
    """In the weight's own layout, which spares autograd a copy."""
    return multiply(a.mT, grad, offsets).mT if is_by_columns else multiply(grad.mT, a, offsets)


def _multiplications(kept: Kept, mlp: Mlp, is_fused: bool) -> tuple[Any, Any]:
    """One for any two operands, and one for a weight's gradient."""
    multiply = partial(_torch_offered.offer if is_fused else _torch_offered.multiply, mlp.precision)
    return multiply, partial(
        gradient_of_weight, multiply, offsets=mlp.offsets, is_by_columns=kept.is_by_columns
    )


def through_down(grad: Tensor, kept: Kept, mlp: Mlp, is_fused: bool, goes_on: bool) -> Any:
    """The gradient of `down`, and if it `goes_on` those of the sums and of the rows' weights."""
    (multiply, of_weight), hidden = _multiplications(kept, mlp, is_fused), kept.hidden
    if hidden is not None and torch.is_grad_enabled():
        hidden = hidden_of(kept.sums, mlp)
    of_down = None if hidden is None else of_weight(grad, hidden)
    if not goes_on:
        return of_down, None, None
    if is_fused:
        return of_down, *_gate_gradient(grad, kept.sums, *mlp[2:])
    of_hidden = multiply(grad, mlp.down, mlp.offsets)
    return of_down, *_gate_derivatives_by_pytorch(of_hidden, kept.sums, mlp)


def through_first(of_sums: Tensor, kept: Kept, mlp: Mlp, is_fused: bool) -> Gradients:
    """The gradients of x, the first weight and `up`."""
    multiply, of_weight = _multiplications(kept, mlp, is_fused)
    parts = parts_of(of_sums, kept.first_count)
    if mlp.first is None:
        of_x = None
    elif mlp.up is None:
        of_x = multiply(parts[0], mlp.first, mlp.offsets)
    elif is_fused:
        of_x = input_gradient(attempt_product, of_sums, mlp.first, mlp.up, mlp.precision)
    else:
        of_x = multiply(parts[0], mlp.first, None) + multiply(parts[1], mlp.up, None)
    of_first = None if kept.x is None else of_weight(parts[0], kept.x)
    of_up = None if kept.x is None or kept.first_count == 1 else of_weight(parts[1], kept.x)
    return of_x, of_first, of_up


def _in_steps(grad: Tensor, own: Tensor | None, kept: Kept, mlp: Mlp, is_fused: bool) -> Gradients:
    """Those of x, the first weight, `up` and `down`."""
    goes_on = kept.x is not None or mlp.first is not None
    of_down, of_sums, _ = through_down(as_matrix(grad), kept, mlp, is_fused, goes_on)
    if not goes_on:
        return None, None, None, of_down
    if kept.x is not None:
        kept = kept._replace(x=as_matrix(kept.x))
    of_x, *of_firsts = through_first(of_sums if own is None else of_sums + own, kept, mlp, is_fused)
    if of_x is not None:
        of_x = of_x.reshape(*grad.shape[:-1], of_x.shape[1])
    return of_x, *of_firsts, of_down


def can_fuse(grad: Tensor) -> bool:
    """Whether a backward pass may use operators that have no derivatives."""
    return not torch.is_grad_enabled() and (takes(grad) or is_fake(grad))


def new_gradient(like: Tensor, shape: Sequence[int] | None, is_by_columns: bool) -> Tensor:
    """As `gradient_of_weight` gives it. Without a shape, it is empty."""
    if shape is None or not is_by_columns:
        return like.new_empty((0,) if shape is None else shape)
    return like.new_empty((*shape[:-2], shape[-1], shape[-2])).mT


def or_empty(like: Tensor, gradients: Gradients) -> tuple[Tensor, ...]:
    """An operator cannot give None."""
    return tuple([like.new_empty(0) if gradient is None else gradient for gradient in gradients])


def _parted(fields: tuple[Any, ...]) -> tuple[Kept, Mlp]:
    return Kept(*fields[: len(Kept._fields)]), Mlp(*fields[len(Kept._fields) :])


def _trace_single(grad: Tensor, *fields: Any) -> tuple[Tensor, ...]:
    (x, sums, hidden, first_count, is_by_columns), mlp = _parted(fields)

    def of_weight(a: Tensor | None, rows: int) -> Tensor:
        return new_gradient(grad, None if a is None else (rows, a.shape[-1]), is_by_columns)

    rows = sums.shape[1] // first_count
    return (
        grad.new_empty((0,) if mlp.first is None else (*grad.shape[:-1], mlp.first.shape[1])),
        of_weight(x, rows),
        of_weight(x if first_count == 2 else None, rows),
        of_weight(hidden, grad.shape[-1]),
    )


def _at_once(grad: Tensor, kept: Kept, mlp: Mlp) -> Any:
    """What `_in_steps` gives, or None. The native call looks at the tensors itself."""
    if kept.is_by_columns or mlp.offsets is not None:
        return None
    shortcut = framework_of("grad", grad).mlp_gradient_shortcut
    tensors = grad, kept.x, *mlp[:3], kept.sums, kept.hidden
    settings = mlp.activation, kept.first_count, options_of(mlp.precision)
    return by_shortcut(shortcut, *tensors, *settings)


def _compute_single(grad: Tensor, *fields: Any) -> tuple[Tensor, ...]:
    kept, mlp = _parted(fields)
    found = _at_once(grad, kept, mlp)
    if found is None:
        with plain_mode(grad):
            found = _in_steps(grad, None, kept, mlp, is_fused=True)
    return or_empty(grad, found)


# For an MLP that is no mixture, which then takes one native call even in a compiled graph. The
# gradients that it leaves out are empty.
_of_single = define(
    "gated_mlp_gradients(Tensor grad, Tensor? x, Tensor sums, Tensor? hidden, int first_count, "
    f"bool is_by_columns, Tensor? first, Tensor? up, {TAIL}) -> (Tensor, Tensor, Tensor, Tensor)",
    _compute_single,
    _trace_single,
)


@register_flop_formula(torch.ops.tegula.gated_mlp_gradients)  # type: ignore[misc, unused-ignore]
def _count(grad: torch.Size, *fields: Any, **_: Any) -> int:
    (x, sums, hidden, *__), mlp = _parted(fields)  # with shapes for tensors
    widths = [shape[-1] for shape in (x, mlp.first) if shape is not None]
    down_products = bool(widths) + (hidden is not None)
    return int(sums.numel() * (2 * sum(widths) + down_products * grad[-1]))


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, first, up, down, offsets, *ctx.names = inputs
    y, sums, hidden = output
    ctx.shape = y.shape
    ctx.first_count = 1 if up is None else 2
    ctx.is_by_columns = first.stride(-1) != 1
    ctx.mark_non_differentiable(hidden)
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(
        x if first.requires_grad or (up is not None and up.requires_grad) else None,
        *((first, up) if x.requires_grad else (None, None)),
        down,
        sums,
        hidden if down.requires_grad else None,
        offsets,
    )


def _gradients(grad: Tensor, own: Tensor | None, kept: Kept, mlp: Mlp) -> Any:
    # On a slow host, the ways below take as long as the launches.
    is_plain = own is None and type(grad) is Tensor and not torch.is_grad_enabled()
    if is_plain and (found := _at_once(grad, kept, mlp)):
        return found
    is_fused = own is None and can_fuse(grad)
    if is_fused and mlp.offsets is None:
        return _of_single(grad, *kept, *mlp[:-1])
    return _in_steps(grad, own, kept, mlp, is_fused)


def differentiate(ctx: Any, grad: Tensor | None, own: Tensor | None, *_: Any) -> Gradients:
    """The sums have a gradient of their `own` in a second derivative."""
    x, first, up, down, sums, hidden, offsets = ctx.saved_tensors
    needs = wanted_gradients(ctx)
    needs_x, needs_first, needs_up, needs_down = needs[:4]
    mlp = Mlp(*((first, up) if needs_x else (None, None)), down, offsets, *ctx.names)
    if not (needs_first or needs_up):
        x = None
    if not needs_down:
        hidden = None
    kept = Kept(x, sums, hidden, ctx.first_count, ctx.is_by_columns)
    if grad is None:
        grad = sums.new_zeros(ctx.shape)
    of_inputs = *_gradients(grad, own, kept, mlp), None, None, None
    return tuple([y if need else None for y, need in zip(of_inputs, needs, strict=True)])
