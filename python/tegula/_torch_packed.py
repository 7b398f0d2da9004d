"""The operators on packed weights, which they take as their bytes and their kind."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from tegula import _clamped_swiglu, _torch_offered, _torch_products
from tegula import _torch_stand_ins as stand_ins
from tegula._call import compute, compute_plain
from tegula._torch_operator import define
from tegula._weights import PackedWeights

TYPES = torch.float16, torch.bfloat16
_ELEMENT_BYTES = 2

_MOST_UNPACKED_BYTES = 256 << 20
_ROW_GRAIN = 64  # at which a run of rows may start


def _trace_rows(
    data: Tensor, kind: Sequence[int], dtype: torch.dtype, first: int, count: int
) -> Tensor:
    # K is contiguous, as in a layer's weight, since that is the fastest to write.
    return data.new_empty((*data.shape[:-1], kind[-1], count), dtype=dtype)


def _compute_rows(
    data: Tensor, kind: Sequence[int], dtype: torch.dtype, first: int, count: int
) -> Tensor:
    out = _trace_rows(data, kind, dtype, first, count)
    PackedWeights(data, tuple(kind), dtype)._dequantize_into(out.mT, first)
    return out


# A run of the weights' rows, transposed.
transposed_rows = define(
    "dequantize(Tensor data, int[] kind, ScalarType dtype, int first, int count) -> Tensor",
    _compute_rows,
    _trace_rows,
)


def unpacked(data: Tensor, kind: Sequence[int], dtype: torch.dtype) -> Tensor:
    """As a layer's weight, with a row for each output."""
    weight: Tensor = transposed_rows(data, kind, dtype, 0, kind[-2])
    return weight


def first_row(data: Tensor, kind: Sequence[int], dtype: torch.dtype) -> Tensor:
    """The least that has the kernel compiled."""
    row: Tensor = transposed_rows(data, kind, dtype, 0, min(kind[-2], 1))
    return row


def _attempt(a: Tensor, b: PackedWeights, waits: bool, run: Any, **keywords: Any) -> Any:
    return run(a, b, **keywords) if waits else _torch_offered.attempt(run, a, b, **keywords)


def _compute_plain(
    a: Tensor,
    data: Tensor,
    bias: Tensor | None,
    offsets: Tensor | None,
    kind: Sequence[int],
    waits: bool,
) -> Any:
    b = PackedWeights(data, tuple(kind), a.dtype)
    if offsets is None:
        result = _attempt(a, b, waits, compute_plain, bias=bias, precision=None)
    else:
        result = _attempt(a, b, waits, compute, bias=bias, offsets=offsets)
    if result is not None:
        return result
    if offsets is None:
        return stand_ins.product(a, unpacked(data, kind, a.dtype).mT, bias)
    # All experts unpacked at once might not fit.
    return stand_ins.group_by_group(
        a, lambda group: unpacked(data[group], kind, a.dtype).mT, kind[-1], bias, offsets
    )


def _trace_plain(
    a: Tensor, data: Tensor, bias: Any, offsets: Tensor | None, kind: Sequence[int], *_: Any
) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], data.shape[:-1]) if offsets is None else ()
    return a.new_empty((*batch, a.shape[-2], kind[-1]))


def _save_plain(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, data, _, offsets, ctx.kind, waits = inputs
    ctx.a_shape = a.shape
    ctx.multiply = _torch_products.multiply if waits else partial(_torch_offered.multiply, None)
    ctx.save_for_backward(data, offsets)


def runs_of_rows(data: Tensor, kind: Sequence[int]) -> list[tuple[int, int]]:
    """The first row and the number of rows of each part that a backward pass unpacks."""
    k, n = kind[-2:]
    row_bytes = max(math.prod(data.shape[:-1]) * n * _ELEMENT_BYTES, 1)
    step = max(_MOST_UNPACKED_BYTES // row_bytes // _ROW_GRAIN, 1) * _ROW_GRAIN
    return [(first, min(step, k - first)) for first in range(0, max(k, 1), step)]


def _gradient_of_a(ctx: Any, grad: Tensor, data: Tensor, offsets: Tensor | None) -> Tensor:
    """A backward pass has many rows, so it can afford to unpack the weights, a part at a time."""
    parts: list[Tensor] = []
    for first, count in runs_of_rows(data, ctx.kind):
        b = transposed_rows(data, ctx.kind, grad.dtype, first, count)
        parts.append(grad @ b if offsets is None else ctx.multiply(grad, b, offsets))
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


def _differentiate_plain(ctx: Any, grad: Tensor) -> _torch_products.Gradients:
    data, offsets = ctx.saved_tensors
    grad_a = grad_bias = None
    if ctx.needs_input_grad[0]:
        grad_a = _gradient_of_a(ctx, grad, data, offsets).sum_to_size(ctx.a_shape)
    if ctx.needs_input_grad[2]:
        grad_bias = _torch_products.gradient_of_bias(grad, offsets, ctx.multiply)
    return grad_a, None, grad_bias, None, None, None


# As tegula::matmul, or with offsets as tegula::grouped_matmul. Unless it `waits` for the compiler,
# PyTorch meanwhile multiplies by the unpacked weights.
matmul = define(
    "packed_matmul(Tensor a, Tensor data, Tensor? bias, Tensor? offsets, int[] kind, "
    "bool waits) -> Tensor",
    _compute_plain,
    _trace_plain,
    _save_plain,
    _differentiate_plain,
)


@cache
def gate_keywords(activation: str, *constants: float) -> dict[str, Any]:
    """What the gated operator does with its two sums, in Tegula's terms."""
    if activation == _clamped_swiglu.NAME:
        return {"combine": partial(_clamped_swiglu.as_epilogue, *constants)}
    return {"activation": activation}


def gate_of(activation: str, constants: Sequence[float]) -> Callable[[Tensor, Tensor], Tensor]:
    """The same in PyTorch's terms."""
    if activation == _clamped_swiglu.NAME:
        return partial(_clamped_swiglu.by_pytorch, *constants)
    return lambda gate, up: _torch_products.ACTIVATIONS[activation][0](gate) * up


def _compute_gated(
    a: Tensor,
    up: Tensor,
    bias: Tensor | None,
    offsets: Tensor | None,
    kind: Sequence[int],
    waits: bool,
    gate: Tensor,
    gate_bias: Tensor | None,
    activation: str,
    constants: Sequence[float],
) -> Any:
    b, of_gate = (PackedWeights(data, tuple(kind), a.dtype) for data in (up, gate))
    keywords: dict[str, Any] = {
        "gate": of_gate,
        "bias": bias,
        "gate_bias": gate_bias,
        "offsets": offsets,
    }
    result = _attempt(a, b, waits, compute, **keywords, **gate_keywords(activation, *constants))
    if result is None:
        gate_sum = _compute_plain(a, gate, gate_bias, offsets, kind, False)
        return gate_of(activation, constants)(
            gate_sum, _compute_plain(a, up, bias, offsets, kind, False)
        )
    return result


_gated_matmul = define(
    "packed_gated_matmul(Tensor a, Tensor up, Tensor? bias, Tensor? offsets, int[] kind, "
    "bool waits, Tensor gate, Tensor? gate_bias, str activation, float[] constants) -> Tensor",
    _compute_gated,
    _trace_plain,
)


def gated_matmul(
    a: Tensor,
    gate: Tensor,
    up: Tensor,
    kind: Sequence[int],
    activation: str,
    constants: Sequence[float] = (),
    *,
    biases: tuple[Tensor | None, Tensor | None] = (None, None),
    offsets: Tensor | None = None,
    waits: bool = True,
) -> Tensor:
    """One kernel, unless a backward pass will need the two sums."""
    gate_bias, bias = biases
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in (a, *biases)):
        gate_sum = matmul(a, gate, gate_bias, offsets, kind, waits)
        return gate_of(activation, constants)(gate_sum, matmul(a, up, bias, offsets, kind, waits))
    result: Tensor = _gated_matmul(
        a, up, bias, offsets, kind, waits, gate, gate_bias, activation, constants
    )
    return result


register_flop_formula(torch.ops.tegula.packed_matmul)(_torch_products.count_plain)


@register_flop_formula(torch.ops.tegula.packed_gated_matmul)  # type: ignore[misc, unused-ignore]
def _count_gated(a_shape: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
    return int(4 * math.prod(out_shape) * a_shape[-1])
