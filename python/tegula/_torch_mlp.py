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
from tegula._torch_products import ACTIVATIONS, Gradients, Operands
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


def _weighted(hidden: Expression, weights: Tensor) -> Expression:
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
        hidden = _hidden_of(sums, mlp)
    y = run(hidden, mlp.down)
    return stand_ins.product(hidden, mlp.down, None, mlp.offsets) if y is None else y, sums, hidden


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


def _trace_gate_gradient(grad: Tensor, sums: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    shape = (0,) if Mlp(*fields).weights is None else (sums.shape[0], 1)
    return sums.new_empty(sums.shape), sums.new_zeros(shape, dtype=wide_type(sums))


def gate_gradient(run: Run, grad: Tensor, sums: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    mlp = Mlp(*fields)
    of_sums, of_weights = _trace_gate_gradient(grad, sums, *fields)
    of_gate, of_up = of_sums.chunk(2, 1)
    has_run = run(
        grad,
        mlp.down.mT,
        offsets=mlp.offsets,
        precision=mlp.precision,
        out=of_gate,
        epilogue=_gate_derivatives,
        epilogue_args=(mlp.activation, sums.chunk(2, 1), of_up, mlp.weights, of_weights),
    )
    if has_run is not None:
        return of_sums, of_weights
    of_hidden = stand_ins.product(grad, mlp.down.mT, None, mlp.offsets)
    return _gate_derivatives_by_pytorch(of_hidden, sums, mlp)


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


_FIELDS = (
    "Tensor first, Tensor? up, Tensor down, Tensor? offsets, Tensor? weights, str activation, "
    "str? precision"
)
# Gives the gradients of the two sums, side by side, and that of the rows' weights.
_gate_gradient = define(
    f"gate_gradient(Tensor grad, Tensor sums, {_FIELDS}) -> (Tensor, Tensor)",
    _plainly(gate_gradient),
    _trace_gate_gradient,
)
_input_gradient = define(
    "gate_input_gradient(Tensor of_sums, Tensor gate, Tensor up, str? precision) -> Tensor",
    _plainly(input_gradient),
    lambda of_sums, gate, *_: of_sums.new_empty(of_sums.shape[0], gate.shape[0]),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    (_, sums, hidden), ctx.names = output, inputs[-2:]
    ctx.mark_non_differentiable(sums, hidden)
    ctx.set_materialize_grads(False)
    needs_hidden = Mlp(*inputs[1:]).down.requires_grad
    ctx.save_for_backward(sums, hidden if needs_hidden else None, *inputs[:-2])


def _differentiate(ctx: Any, grad: Tensor | None, *_: Any) -> Gradients:
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    sums, hidden, x, *tensors = ctx.saved_tensors
    mlp = Mlp(*tensors, *ctx.names)
    needs_x, needs_first, needs_up, needs_down, _, needs_weights = ctx.needs_input_grad[:6]
    is_fused = not torch.is_grad_enabled() and (takes(grad) or is_fake(grad))
    multiply = partial(_torch_offered.offer if is_fused else _torch_offered.multiply, mlp.precision)
    if torch.is_grad_enabled():  # for a second derivative, to which those saved are constants
        sums = torch.cat([multiply(x, b, mlp.offsets) for b in mlp.firsts()], 1)
        hidden = _hidden_of(sums, mlp)

    def gradient_of(b: Tensor, a: Tensor, of_product: Tensor) -> Tensor:
        return Operands(a, b, multiply).grad_of_b(of_product, a, mlp.offsets)

    of_down = gradient_of(mlp.down, hidden, grad) if needs_down else None
    if is_fused:
        of_sums, of_weights = _gate_gradient(grad, sums, *mlp)
    else:
        of_hidden = multiply(grad, mlp.down.mT, mlp.offsets)
        of_sums, of_weights = _gate_derivatives_by_pytorch(of_hidden, sums, mlp)
    parts = of_sums.chunk(len(mlp.firsts()), 1)
    of_x = of_up = None
    if needs_x and is_fused and mlp.up is not None:
        of_x = _input_gradient(of_sums, mlp.first, mlp.up, mlp.precision)
    elif needs_x:
        of_x = multiply(parts[0], mlp.first.mT, mlp.offsets)
        of_x = of_x if mlp.up is None else of_x + multiply(parts[1], mlp.up.mT, None)
    of_first = gradient_of(mlp.first, x, parts[0]) if needs_first else None
    if needs_up and mlp.up is not None:
        of_up = gradient_of(mlp.up, x, parts[1])
    of_weights = of_weights.to(tensors[-1].dtype) if needs_weights else None
    return of_x, of_first, of_up, of_down, None, of_weights, None, None


# Also gives the two sums and the hidden values. With offsets, there is no `up`.
_gated_mlp = define(
    f"gated_mlp(Tensor x, {_FIELDS}) -> (Tensor, Tensor, Tensor)",
    _plainly(forward),
    _trace,
    _save,
    _differentiate,
)


def gated_mlp(x: Tensor, mlp: Mlp) -> Tensor:
    """`x` is a matrix."""
    result: Tensor = _gated_mlp(x, *mlp)[0]
    return result
