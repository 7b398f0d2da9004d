"""The operators `torch.ops.tegula.*`, with their shapes and gradients."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils.flop_counter import register_flop_formula

from tegula._call import compute, compute_plain
from tegula._torch_operator import define, wanted_gradients
from tegula._torch_rule import TYPES, takes

Gradients = tuple[Tensor | None, ...]
# Takes a, b and offsets. A backward pass computes its products with one.
Multiply = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def pytorch_uses_tf32() -> bool:
    settings = torch.backends.cuda.matmul
    if hasattr(settings, "fp32_precision"):  # since PyTorch 2.9
        return bool(settings.fp32_precision == "tf32")
    return bool(settings.allow_tf32)


def precision_for(a: Tensor) -> str | None:
    """TF32 where PyTorch's own product would use it. Refuses types that have no gradients."""
    dtype = a.dtype
    if dtype not in TYPES:
        raise TypeError(
            f"a is {tuple(a.shape)} of {dtype}; it must be of float16, bfloat16, float32 or "
            "float64.\n  tegula.matmul takes 8-bit types."
        )
    return "tf32" if dtype is torch.float32 and a.is_cuda and pytorch_uses_tf32() else None


def wide_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def result_like(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    batch: tuple[int, ...]
    if offsets is None:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    else:
        batch = offsets.shape if b.ndim == 2 else ()
    return a.new_empty((*batch, a.shape[-2], b.shape[-1]))


def multiply(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    # Fake tensors are the compiler's, which is tracing the backward pass of an operator.
    if offsets is None and not (takes(a, b) or is_fake(a)):
        return a @ b
    result: Tensor = matmul(a, b, None) if offsets is None else grouped_matmul(a, b, offsets, None)
    return result


def _product_summed_to(multiply: Multiply, shape: tuple[int, ...], x: Tensor, y: Tensor) -> Tensor:
    """The batch dimensions that are summed over join K, so one deep product is rounded once."""
    rank = max(x.ndim, y.ndim)
    padded = (1,) * (rank - len(shape)) + tuple(shape)
    x, y = (
        tensor[(None,) * (rank - tensor.ndim)] if tensor.ndim < rank else tensor
        for tensor in (x, y)
    )
    summed = [axis for axis in range(rank - 2) if padded[axis] == 1 and x.shape[axis] != 1]
    if summed:
        kept = [axis for axis in range(rank - 2) if axis not in summed]
        depth = math.prod([x.shape[axis] for axis in summed]) * x.shape[-1]
        x_shape = (*[x.shape[axis] for axis in kept], x.shape[-2], depth)
        y_shape = (*[y.shape[axis] for axis in kept], depth, y.shape[-1])
        x = x.permute(*kept, rank - 2, *summed, rank - 1).reshape(x_shape)
        y = y.permute(*kept, *summed, rank - 2, rank - 1).reshape(y_shape)
    result = multiply(x, y, None)
    return result if result.shape == shape else result.reshape(shape)


class Operands:
    """What the gradients of a product need to know of its operands, besides their values."""

    def __init__(self, a: Tensor, b: Tensor, multiply: Multiply) -> None:
        self.multiply = multiply
        self.a_shape, self.b_shape = a.shape, b.shape
        self.b_is_transposed = b.stride(-2) == 1

    def grad_of_a(self, grad: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
        if offsets is not None and b.ndim == 2:
            return self.multiply(b, grad.mT, offsets).mT
        if offsets is not None:
            return self.multiply(grad, b.mT, offsets)
        return _product_summed_to(self.multiply, self.a_shape, grad, b.mT)

    def grad_of_b(self, grad: Tensor, a: Tensor, offsets: Tensor | None) -> Tensor:
        if offsets is not None and (len(self.b_shape) == 2 or not self.b_is_transposed):
            return self.multiply(a.mT, grad, offsets)
        if offsets is not None:
            return self.multiply(grad.mT, a, offsets).mT
        if not self.b_is_transposed:
            return _product_summed_to(self.multiply, self.b_shape, a.mT, grad)
        # In the layout of b, which spares autograd a copy of a weight's gradient.
        *batch, rows, columns = self.b_shape
        return _product_summed_to(self.multiply, (*batch, columns, rows), grad.mT, a).mT


def save_product(
    ctx: Any, a: Tensor, b: Tensor, offsets: Tensor | None, multiply: Multiply = multiply
) -> None:
    ctx.operands = Operands(a, b, multiply)
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None, offsets)


def differentiate_plain(ctx: Any, grad: Tensor) -> Gradients:
    """Those of a, b and the bias, which is the only other input that can have one."""
    needs_a, needs_b, *others = wanted_gradients(ctx)
    a, b, offsets = ctx.saved_tensors  # which checkpointing gives out only once
    return (
        ctx.operands.grad_of_a(grad, b, offsets) if needs_a else None,
        ctx.operands.grad_of_b(grad, a, offsets) if needs_b else None,
        gradient_of_bias(grad, offsets, ctx.operands.multiply) if any(others) else None,
    )


def _compute_plain(a: Tensor, b: Tensor, bias: Tensor | None) -> Any:
    return compute_plain(a, b, bias, precision_for(a))


def gradient_of_bias(grad: Tensor, offsets: Tensor | None, multiply: Multiply) -> Tensor:
    if offsets is None:
        return grad.sum_to_size(grad.shape[-1:])
    return multiply(grad.new_ones(1, grad.shape[0]), grad, offsets)[:, 0]


# Takes matrices or batches of them, and a bias with one entry a column.
matmul = define(
    "matmul(Tensor a, Tensor b, Tensor? bias) -> Tensor",
    _compute_plain,
    lambda a, b, bias: result_like(a, b, None),
    lambda ctx, inputs, output: save_product(ctx, inputs[0], inputs[1], None),
    differentiate_plain,
)


def _compute_grouped(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None) -> Any:
    return compute(a, b, offsets=offsets, bias=bias, precision=precision_for(a))


def differentiate_grouped(ctx: Any, grad: Tensor) -> Gradients:
    grad_a, grad_b, grad_bias = differentiate_plain(ctx, grad)
    return grad_a, grad_b, None, grad_bias


# With groups of rows, a bias has a row for each group.
grouped_matmul = define(
    "grouped_matmul(Tensor a, Tensor b, Tensor offsets, Tensor? bias=None) -> Tensor",
    _compute_grouped,
    lambda a, b, offsets, bias=None: result_like(a, b, offsets),
    lambda ctx, inputs, output: save_product(ctx, *inputs[:3]),
    differentiate_grouped,
)


def _silu_gradient(grad: Tensor, x: Tensor) -> Any:
    if not torch.is_grad_enabled():
        return torch.ops.aten.silu_backward(grad, x)
    # That operator has no derivative of its own.
    sigmoid = x.sigmoid()
    return grad * sigmoid * (1 + x * (1 - sigmoid))


# Each function, and the gradient of its input from that of its output.
ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "relu": (torch.relu, lambda grad, x: torch.ops.aten.threshold_backward(grad, x, 0)),
    "gelu": (torch.nn.functional.gelu, torch.ops.aten.gelu_backward),
    "gelu_tanh": (
        lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
        lambda grad, x: torch.ops.aten.gelu_backward(grad, x, approximate="tanh"),
    ),
    "silu": (torch.nn.functional.silu, _silu_gradient),
}


def trace_gated(
    a: Tensor, gate: Tensor, up: Tensor, offsets: Tensor | None, activation: str, keeps_sums: bool
) -> tuple[Tensor, Tensor, Tensor]:
    result = result_like(a, up, offsets)
    shape = result.shape if keeps_sums else (0,)
    return result, a.new_empty(shape), a.new_empty(shape)


def _compute_gated(
    a: Tensor, gate: Tensor, up: Tensor, offsets: Tensor | None, activation: str, keeps_sums: bool
) -> tuple[Tensor, Tensor, Tensor]:
    sums = [result_like(a, up, offsets) if keeps_sums else a.new_empty(0) for _ in range(2)]
    result = compute(
        a,
        up,
        gate=gate,
        offsets=offsets,
        activation=activation,
        save_gate=sums[0] if keeps_sums else None,
        save_up=sums[1] if keeps_sums else None,
        saves_are_new=True,
        precision=precision_for(a),
    )
    return result, sums[0], sums[1]


def save_gated(
    ctx: Any,
    inputs: tuple[Any, ...],
    output: tuple[Tensor, Tensor, Tensor],
    multiply: Multiply = multiply,
) -> None:
    a, gate, up, offsets, ctx.activation, ctx.keeps_sums = inputs
    ctx.operands = Operands(a, gate, multiply), Operands(a, up, multiply)
    if not ctx.keeps_sums:
        ctx.mark_non_differentiable(*output[1:])
    needs_a = gate.requires_grad or up.requires_grad or not ctx.keeps_sums
    ctx.save_for_backward(a if needs_a else None, gate, up, offsets, *output[1:])


def differentiate_gated(ctx: Any, grad: Tensor | None, *grads_of_sums: Tensor | None) -> Gradients:
    a, gate, up, offsets, gate_sum, up_sum = ctx.saved_tensors
    with_gate, with_up = ctx.operands
    if not ctx.keeps_sums:
        gate_sum, up_sum = with_gate.multiply(a, gate, offsets), with_up.multiply(a, up, offsets)
        grads_of_sums = None, None
    if grad is None:
        grad = torch.zeros_like(up_sum)
    activate, differentiate = ACTIVATIONS[ctx.activation]
    through_result = differentiate(grad * up_sum, gate_sum), grad * activate(gate_sum)
    # The sums have gradients of their own in a second derivative.
    of_gate_sum, of_up_sum = (
        through if own is None else through + own
        for through, own in zip(through_result, grads_of_sums, strict=True)
    )
    grad_a = grad_gate = grad_up = None
    needs_a, needs_gate, needs_up = wanted_gradients(ctx)[:3]
    if needs_a:
        grad_a = with_gate.grad_of_a(of_gate_sum, gate, offsets)
        grad_a = grad_a + with_up.grad_of_a(of_up_sum, up, offsets)
    if needs_gate:
        grad_gate = with_gate.grad_of_b(of_gate_sum, a, offsets)
    if needs_up:
        grad_up = with_up.grad_of_b(of_up_sum, a, offsets)
    return grad_a, grad_gate, grad_up, None, None, None


# Gives the result, a @ gate and a @ up. Unless it keeps those sums they are empty, and the backward
# pass computes them again.
gated_matmul = define(
    "gated_matmul(Tensor a, Tensor gate, Tensor up, Tensor? offsets, str activation, "
    "bool keeps_sums) -> (Tensor, Tensor, Tensor)",
    _compute_gated,
    trace_gated,
    save_gated,
    differentiate_gated,
)


def count_plain(a_shape: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
    return int(2 * math.prod(out_shape) * a_shape[-1])


register_flop_formula(torch.ops.tegula.matmul)(count_plain)


def count_grouped(a_shape: torch.Size, b_shape: torch.Size, *_: Any, **__: Any) -> int:
    return int(2 * math.prod(a_shape) * b_shape[-1])


register_flop_formula(torch.ops.tegula.grouped_matmul)(count_grouped)


def count_gated(
    a: torch.Size,
    gate: torch.Size,
    up: torch.Size,
    offsets: Any,
    *_: Any,
    out_shape: Any,
    **__: Any,
) -> int:
    return int(4 * (math.prod(out_shape[0]) * a[-1] if offsets is None else math.prod(a) * up[-1]))


register_flop_formula(torch.ops.tegula.gated_matmul)(count_gated)
