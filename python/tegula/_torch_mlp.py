"""A gated MLP, or a mixture of them, as one operator for training.

Its backward pass then needs no element-wise kernel: the gate's derivatives are the epilogue of the
down projection's. While a kernel compiles, PyTorch stands in. Once none is missing, each pass of a
single MLP is one native call.
"""

from collections.abc import Callable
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
from tegula._torch_offered import Run, attempt_product, by_shortcut
from tegula._torch_operator import define, wanted_gradients
from tegula._torch_products import ACTIVATIONS, Gradients
from tegula._torch_rule import takes
from tegula._torch_softmax import wide_type
from tegula.epilogue import Expression, row_sum, save


class Mlp(NamedTuple):
    """`(activation(x @ gate.mT) * (x @ up.mT) * weights) @ down.mT`."""

    first: Any  # the gate's rows, and then the up projection's if there is no `up`
    up: Tensor | None
    down: Tensor
    offsets: Tensor | None  # the end of each expert's rows
    weights: Tensor | None  # a column, with a factor for each row
    activation: str
    precision: str | None

    def firsts(self) -> tuple[Tensor, ...]:
        return (self.first,) if self.up is None else (self.first, self.up)

    def gate_and_up(self) -> tuple[Tensor, ...]:
        """As the right operands of their products."""
        both = self.first.chunk(2, -2) if self.up is None else self.firsts()
        return both[0].mT, both[1].mT


def infer(x: Tensor, mlp: Mlp) -> Any:
    """A single MLP in eager mode, with no gradient."""
    shortcut, precision = framework_of("x", x).mlp_shortcut, mlp.precision
    if done := by_shortcut(shortcut, x, *mlp[:3], mlp.activation, False, options_of(precision)):
        return done[0]
    rows = x if x.ndim > 1 else x.unsqueeze(0)
    gate, up = mlp.gate_and_up()
    hidden = _torch_offered.gated_matmul(rows, gate, up, None, mlp.activation, False, precision)[0]
    y = _torch_offered.matmul(hidden, mlp.down.mT, None, precision)
    return y if x.ndim > 1 else y.squeeze(0)


def _weighted(hidden: Expression, weights: object) -> Expression:
    return hidden * weights


def _trace(x: Tensor, *fields: Any) -> tuple[Tensor, Tensor, Tensor]:
    rows, (width, depth) = x.shape[0], Mlp(*fields).down.shape[-2:]
    return x.new_empty(rows, width), x.new_empty(rows, 2 * depth), x.new_empty(rows, depth)


def forward(run: Run, x: Tensor, *fields: Any) -> tuple[Tensor, Tensor, Tensor]:
    mlp = Mlp(*fields)
    run = partial(run, offsets=mlp.offsets, precision=mlp.precision)
    (gate, up), down = mlp.gate_and_up(), mlp.down.mT
    sums, hidden = x.new_empty(len(x), 2 * up.shape[-1]), x.new_empty(len(x), up.shape[-1])
    saves = dict(zip(("save_gate", "save_up"), sums.chunk(2, 1), strict=True))
    scaling = (
        {} if mlp.weights is None else {"epilogue": _weighted, "epilogue_args": (mlp.weights,)}
    )
    if run(x, up, gate=gate, out=hidden, activation=mlp.activation, **saves, **scaling) is None:
        sums = torch.cat([stand_ins.product(x, b.mT, None, mlp.offsets) for b in mlp.firsts()], 1)
        hidden = _hidden_of(sums, mlp)
    y = run(hidden, down)
    return stand_ins.product(hidden, down, None, mlp.offsets) if y is None else y, sums, hidden


def _compute(x: Tensor, *fields: Any) -> Any:
    first, up, down, offsets, _, activation, precision = fields
    shortcut = framework_of("x", x).mlp_shortcut
    arguments = x, first, up, down, activation, True, options_of(precision)
    return (offsets is None and by_shortcut(shortcut, *arguments)) or _forward(x, *fields)


def _hidden_of(sums: Tensor, mlp: Mlp) -> Tensor:
    gate, up = sums.chunk(2, 1)
    hidden: Tensor = ACTIVATIONS[mlp.activation][0](gate) * up
    return hidden if mlp.weights is None else (hidden * mlp.weights).to(sums.dtype)


def _gate_derivatives(
    acc: Expression, activation: str, sums: Any, of_up: Tensor, weights: Any, of_weights: Any
) -> tuple[Expression, ...]:
    gate, up = sums
    active = getattr(epilogue, activation)(gate)
    slope = getattr(epilogue, f"{activation}_derivative")(gate)
    if weights is None:
        return save(acc * active, of_up), acc * up * slope
    weighted = acc * weights
    total = row_sum(acc * active * up, of_weights)
    return total, save(weighted * active, of_up), weighted * up * slope


def _gate_derivatives_by_pytorch(
    of_hidden: Tensor, sums: Tensor, mlp: Mlp
) -> tuple[Tensor, Tensor]:
    """They can be differentiated again."""
    (gate, up), (activate, differentiate) = sums.chunk(2, 1), ACTIVATIONS[mlp.activation]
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


def _plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    """A backward pass may be called under autocast, which must not change the stand-ins' types."""

    def call(first: Tensor, *rest: Any) -> Any:
        if not (torch.is_grad_enabled() or torch._C._is_any_autocast_enabled()):
            return function(attempt_product, first, *rest)
        with torch.no_grad(), torch.autocast(first.device.type, enabled=False):
            return function(attempt_product, first, *rest)

    return call


_forward = _plainly(forward)
_TAIL = "Tensor down, Tensor? offsets, Tensor? weights, str activation, str? precision"
# Gives the gradients of the two sums, side by side, and that of the rows' weights.
_gate_gradient = define(
    f"gate_gradient(Tensor grad, Tensor sums, {_TAIL}) -> (Tensor, Tensor)",
    _plainly(gate_gradient),
    _trace_gate_gradient,
)
_input_gradient = define(
    "gate_input_gradient(Tensor of_sums, Tensor gate, Tensor up, str? precision) -> Tensor",
    _plainly(input_gradient),
    lambda of_sums, gate, *_: of_sums.new_empty(of_sums.shape[0], gate.shape[1]),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, first, up, down, offsets, weights, *ctx.names = inputs
    _, sums, hidden = output
    ctx.first_count = 1 if up is None else 2
    ctx.is_by_columns = first.stride(-1) != 1
    ctx.mark_non_differentiable(hidden)
    ctx.set_materialize_grads(False)
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(
        x if first.requires_grad or (up is not None and up.requires_grad) else None,
        *((first, up) if x.requires_grad else (None, None)),
        down,
        sums,
        hidden if down.requires_grad else None,
        offsets,
        weights,
    )


def gradient_of_weight(
    multiply: Any, grad: Tensor, a: Tensor, offsets: Tensor | None, is_by_columns: bool
) -> Any:
    """In the weight's own layout, which spares autograd a copy."""
    return multiply(a.mT, grad, offsets).mT if is_by_columns else multiply(grad.mT, a, offsets)


def _differentiate(ctx: Any, grad: Tensor | None, own: Tensor | None, *_: Any) -> Gradients:
    """The sums have a gradient of their `own` in a second derivative."""
    x, first, up, down, sums, hidden, offsets, weights = ctx.saved_tensors
    needs = wanted_gradients(ctx)
    needs_x, needs_firsts, needs_down, needs_weights = needs[0], needs[1:3], needs[3], needs[5]
    mlp = Mlp(first, up, down, offsets, weights, *ctx.names)
    if grad is None:
        grad = sums.new_zeros(len(sums), down.shape[-2])
    is_first = own is None and not torch.is_grad_enabled()
    is_plain = is_first and takes(grad)
    if is_plain and offsets is None and not ctx.is_by_columns:
        shortcut = framework_of("grad", grad).mlp_gradient_shortcut
        tensors = (
            x if any(needs_firsts) else None,
            *((first, up) if needs_x else (None, None)),
            down,
            sums,
            hidden if needs_down else None,
        )
        settings = mlp.activation, ctx.first_count, options_of(mlp.precision)
        if done := by_shortcut(shortcut, grad, *tensors, *settings):
            return *done, None, None, None, None
    is_fused = is_plain or (is_first and is_fake(grad))
    multiply = partial(_torch_offered.offer if is_fused else _torch_offered.multiply, mlp.precision)
    of_weight = partial(
        gradient_of_weight, multiply, offsets=offsets, is_by_columns=ctx.is_by_columns
    )

    of_x = of_down = of_weights = None
    of_firsts = [None, None]
    if needs_down:
        of_down = of_weight(grad, _hidden_of(sums, mlp) if torch.is_grad_enabled() else hidden)
    if needs_x or any(needs_firsts) or needs_weights:
        if is_fused:
            of_sums, of_weights = _gate_gradient(grad, sums, *mlp[2:])
        else:
            of_hidden = multiply(grad, down, offsets)
            of_sums, of_weights = _gate_derivatives_by_pytorch(of_hidden, sums, mlp)
        of_sums = of_sums if own is None else of_sums + own
        parts = of_sums.chunk(ctx.first_count, 1)
        if needs_x and is_fused and up is not None:
            of_x = _input_gradient(of_sums, first, up, mlp.precision)
        elif needs_x:
            of_x = multiply(parts[0], first, offsets)
            of_x = of_x if up is None else of_x + multiply(parts[1], up, None)
        for i, part in enumerate(parts):
            of_firsts[i] = of_weight(part, x) if needs_firsts[i] else None
        of_weights = of_weights.to(weights.dtype) if needs_weights else None
    return of_x, *of_firsts, of_down, None, of_weights, None, None


# Also gives the two sums and the hidden values. With offsets, there is no `up`.
_gated_mlp = define(
    f"gated_mlp(Tensor x, Tensor first, Tensor? up, {_TAIL}) -> (Tensor, Tensor, Tensor)",
    _compute,
    _trace,
    _save,
    _differentiate,
)


@register_flop_formula(torch.ops.tegula.gated_mlp)  # type: ignore[misc, unused-ignore]
def _count(x: torch.Size, *fields: Any, **_: Any) -> int:
    width, depth = Mlp(*fields).down[-2:]  # a shape, here
    return int(2 * x[0] * depth * (2 * x[1] + width))


def gated_mlp(x: Tensor, mlp: Mlp) -> Tensor:
    """`x` is a matrix."""
    result: Tensor = _gated_mlp(x, *mlp)[0]
    return result
