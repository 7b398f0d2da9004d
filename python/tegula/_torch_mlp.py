"""A gated MLP, or a mixture of them, as one operator for training.

While a kernel compiles, PyTorch stands in. Once none is missing, a single MLP is one native call.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from tegula import _mlp_gradients, _torch_offered
from tegula import _torch_stand_ins as stand_ins
from tegula._call import options_of
from tegula._frameworks import framework_of
from tegula._mlp import TAIL, Mlp, as_matrix, hidden_of, plainly
from tegula._torch_offered import Run, by_shortcut
from tegula._torch_operator import define
from tegula.epilogue import Expression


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
    rows, (width, depth) = math.prod(x.shape[:-1]), Mlp(*fields).down.shape[-2:]
    return (
        x.new_empty((*x.shape[:-1], width)),
        x.new_empty(rows, 2 * depth),
        x.new_empty(rows, depth),
    )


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
        hidden = hidden_of(sums, mlp)
    y = run(hidden, down)
    return stand_ins.product(hidden, down, None, mlp.offsets) if y is None else y, sums, hidden


def _compute(x: Tensor, *fields: Any) -> Any:
    first, up, down, offsets, activation, precision = fields
    shortcut = framework_of("x", x).mlp_shortcut
    arguments = x, first, up, down, activation, True, options_of(precision)
    if offsets is None and (done := by_shortcut(shortcut, *arguments)):
        return done
    y, sums, hidden = in_steps(as_matrix(x.detach()), *fields)
    # As a linear layer's, the result is no view.
    return torch.ops.aten._unsafe_view.default(y, (*x.shape[:-1], y.shape[1])), sums, hidden


in_steps = plainly(forward)
# Also gives the two sums and the hidden values, as matrices. With offsets, there is no `up`.
_gated_mlp = define(
    f"gated_mlp(Tensor x, Tensor first, Tensor? up, {TAIL}) -> (Tensor, Tensor, Tensor)",
    _compute,
    _trace,
    _mlp_gradients.save,
    _mlp_gradients.differentiate,
)


@register_flop_formula(torch.ops.tegula.gated_mlp)  # type: ignore[misc, unused-ignore]
def _count(x: torch.Size, *fields: Any, **_: Any) -> int:
    width, depth = Mlp(*fields).down[-2:]  # a shape, here
    return int(2 * math.prod(x[:-1]) * depth * (2 * x[-1] + width))


def gated_mlp(x: Tensor, mlp: Mlp) -> Tensor:
    """Its rows have no weights."""
    result: Tensor = _gated_mlp(x, *mlp[:-1])[0]
    return result
