"""A gated MLP, or a mixture of them, as one operator for training.

Its backward pass then needs no element-wise kernel: the gate's derivatives are the epilogue of the
down projection's. While a kernel compiles, PyTorch stands in.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from tegula import _torch_offered, epilogue
from tegula import _torch_stand_ins as stand_ins
from tegula._call import compute
from tegula._torch_operator import define
from tegula._torch_products import ACTIVATIONS, Gradients, Multiply, Operands
from tegula._torch_rule import takes
from tegula._torch_softmax import wide_type
from tegula.epilogue import Expression, row_sum, save

# Takes the arguments of `compute`, and gives None where its kernel is not there yet.
Run = Callable[..., Tensor | None]


class Mlp(NamedTuple):
    """`(activation(x @ gate) * (x @ up) * weights) @ down`."""

    first: Tensor  # the gate, and then the up projection if there is no `up`
    up: Tensor | None
    down: Tensor
    offsets: Tensor | None  # the end of each expert's rows
    weights: Tensor | None  # a column, with a factor for each row
    activation: str
    precision: str | None

    def firsts(self) -> tuple[Tensor, ...]:
        return (self.first,) if self.up is None else (self.first, self.up)

    def tail(self) -> "Tail":
        return Tail(*self[2:])


class Tail(NamedTuple):
    """What of an `Mlp` follows the two sums."""

    down: Tensor
    offsets: Tensor | None
    weights: Tensor | None
    activation: str
    precision: str | None


def _weighted(hidden: Expression, weights: object) -> Expression:
    return hidden * weights


def _trace(x: Tensor, *fields: Any) -> tuple[Tensor, Tensor, Tensor]:
    rows, (depth, width) = x.shape[0], Mlp(*fields).down.shape[-2:]
    return x.new_empty(rows, width), x.new_empty(rows, 2 * depth), x.new_empty(rows, depth)


def forward(run: Run, x: Tensor, *fields: Any) -> tuple[Tensor, Tensor, Tensor]:
    mlp = Mlp(*fields)
    run = partial(run, offsets=mlp.offsets, precision=mlp.precision)
    gate, up = mlp.first.chunk(2, -1) if mlp.up is None else (mlp.first, mlp.up)
    sums, hidden = x.new_empty(len(x), 2 * up.shape[-1]), x.new_empty(len(x), up.shape[-1])
    saves = dict(zip(("save_gate", "save_up"), sums.chunk(2, 1), strict=True))
    scaling = (
        {} if mlp.weights is None else {"epilogue": _weighted, "epilogue_args": (mlp.weights,)}
    )
    if run(x, up, gate=gate, out=hidden, activation=mlp.activation, **saves, **scaling) is None:
        sums = torch.cat([stand_ins.product(x, b, None, mlp.offsets) for b in mlp.firsts()], 1)
        hidden = _hidden_of(sums, mlp.tail())
    y = run(hidden, mlp.down)
    return stand_ins.product(hidden, mlp.down, None, mlp.offsets) if y is None else y, sums, hidden


def _hidden_of(sums: Tensor, tail: Tail) -> Tensor:
    gate, up = sums.chunk(2, 1)
    hidden: Tensor = ACTIVATIONS[tail.activation][0](gate) * up
    return hidden if tail.weights is None else (hidden * tail.weights).to(sums.dtype)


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
    of_hidden: Tensor, sums: Tensor, tail: Tail
) -> tuple[Tensor, Tensor]:
    """They can be differentiated again."""
    (gate, up), (activate, differentiate) = sums.chunk(2, 1), ACTIVATIONS[tail.activation]
    active, of_weights = activate(gate), sums.new_empty(0, dtype=wide_type(sums))
    if tail.weights is not None:
        of_weights = (of_hidden * (active * up).to(of_weights.dtype)).sum(1, keepdim=True)
        of_hidden = (of_hidden * tail.weights).to(sums.dtype)
    return torch.cat((differentiate(of_hidden * up, gate), of_hidden * active), 1), of_weights


def _trace_gate_gradient(grad: Tensor, sums: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    shape = (0,) if Tail(*fields).weights is None else (sums.shape[0], 1)
    return sums.new_empty(sums.shape), sums.new_zeros(shape, dtype=wide_type(sums))


def gate_gradient(run: Run, grad: Tensor, sums: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    tail = Tail(*fields)
    of_sums, of_weights = _trace_gate_gradient(grad, sums, *fields)
    of_gate, of_up = of_sums.chunk(2, 1)
    has_run = run(
        grad,
        tail.down.mT,
        offsets=tail.offsets,
        precision=tail.precision,
        out=of_gate,
        epilogue=_gate_derivatives,
        epilogue_args=(tail.activation, sums.chunk(2, 1), of_up, tail.weights, of_weights),
    )
    if has_run is not None:
        return of_sums, of_weights
    of_hidden = stand_ins.product(grad, tail.down.mT, None, tail.offsets)
    return _gate_derivatives_by_pytorch(of_hidden, sums, tail)


def input_gradient(
    run: Run, of_sums: Tensor, gate: Tensor, up: Tensor, precision: str | None
) -> Tensor:
    """Where the two weights lie apart, the second product adds to the first."""
    (of_gate, of_up), run = of_sums.chunk(2, 1), partial(run, precision=precision)
    total = run(of_gate, gate.mT)
    if total is None:
        total = stand_ins.product(of_gate, gate.mT)
    if run(of_up, up.mT, out=total, c=total, beta=1) is None:
        total.addmm_(of_up, up.mT)
    return total


def _attempt(a: Tensor, b: Tensor, **keywords: Any) -> Tensor | None:
    return _torch_offered.attempt(compute, a, b, **keywords)


def _plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    """A backward pass may be called under autocast, which must not change the stand-ins' types."""

    def call(first: Tensor, *rest: Any) -> Any:
        if not (torch.is_grad_enabled() or torch._C._is_any_autocast_enabled()):
            return function(_attempt, first, *rest)
        with torch.no_grad(), torch.autocast(first.device.type, enabled=False):
            return function(_attempt, first, *rest)

    return call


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
    lambda of_sums, gate, *_: of_sums.new_empty(of_sums.shape[0], gate.shape[0]),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, mlp, (_, sums, hidden) = inputs[0], Mlp(*inputs[1:]), output
    ctx.names = mlp.activation, mlp.precision
    multiply = partial(_torch_offered.multiply, mlp.precision)
    ctx.operands = [Operands(x, b, multiply) for b in mlp.firsts()]
    ctx.down_operands = Operands(hidden, mlp.down, multiply)
    ctx.mark_non_differentiable(hidden)
    ctx.set_materialize_grads(False)
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(
        x if any(b.requires_grad for b in mlp.firsts()) else None,
        *(b if x.requires_grad else None for b in (mlp.first, mlp.up)),
        sums,
        hidden if mlp.down.requires_grad else None,
        *mlp.tail()[:3],
    )


def _differentiate(ctx: Any, grad: Tensor | None, own: Tensor | None, _: None) -> Gradients:
    """The sums have a gradient of their `own` in a second derivative."""
    x, first, up, sums, hidden, *tensors = ctx.saved_tensors
    tail = Tail(*tensors, *ctx.names)
    needs_x, *needs_firsts, needs_down, _, needs_weights = ctx.needs_input_grad[:6]
    if grad is None:
        grad = sums.new_zeros(len(sums), tail.down.shape[-1])
    is_fused = own is None and not torch.is_grad_enabled() and (takes(grad) or is_fake(grad))
    multiply = partial(
        _torch_offered.offer if is_fused else _torch_offered.multiply, tail.precision
    )
    for operands in (*ctx.operands, ctx.down_operands):
        operands.multiply = multiply

    of_x = of_down = of_weights = None
    of_firsts = [None, None]
    if needs_down:
        hidden = _hidden_of(sums, tail) if torch.is_grad_enabled() else hidden
        of_down = ctx.down_operands.grad_of_b(grad, hidden, tail.offsets)
    if needs_x or any(needs_firsts) or needs_weights:
        of_sums, of_weights = _through_gate(grad, sums, tail, None if is_fused else multiply)
        of_sums = of_sums if own is None else of_sums + own
        parts = of_sums.chunk(len(ctx.operands), 1)
        if needs_x and is_fused and up is not None:
            of_x = _input_gradient(of_sums, first, up, tail.precision)
        elif needs_x:
            of_x = multiply(parts[0], first.mT, tail.offsets)
            of_x = of_x if up is None else of_x + multiply(parts[1], up.mT, None)
        for i, operands in enumerate(ctx.operands):
            if needs_firsts[i]:
                of_firsts[i] = operands.grad_of_b(parts[i], x, tail.offsets)
        of_weights = of_weights.to(tensors[-1].dtype) if needs_weights else None
    return of_x, *of_firsts, of_down, None, of_weights, None, None


def _through_gate(grad: Tensor, sums: Tensor, tail: Tail, multiply: Multiply | None) -> Any:
    """By an epilogue, unless there is a `multiply` for the product alone."""
    if multiply is None:
        return _gate_gradient(grad, sums, *tail)
    return _gate_derivatives_by_pytorch(multiply(grad, tail.down.mT, tail.offsets), sums, tail)


# Also gives the two sums and the hidden values. With offsets, there is no `up`.
_gated_mlp = define(
    f"gated_mlp(Tensor x, Tensor first, Tensor? up, {_TAIL}) -> (Tensor, Tensor, Tensor)",
    _plainly(forward),
    _trace,
    _save,
    _differentiate,
)


def gated_mlp(x: Tensor, mlp: Mlp) -> Tensor:
    """`x` is a matrix."""
    result: Tensor = _gated_mlp(x, *mlp)[0]
    return result
