"""Tegula for PyTorch models: a differentiable product, a linear layer, and `patch`."""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor

import tegula

__all__ = ["Linear", "matmul", "patch"]

Model = TypeVar("Model", bound=torch.nn.Module)

# The operator takes matrices or batches of them, and a bias with one entry a column.
_library = torch.library.Library("tegula", "DEF")
_library.define(
    "matmul(Tensor a, Tensor b, Tensor? bias) -> Tensor", tags=torch.Tag.pt2_compliant_tag
)
_operator = torch.ops.tegula.matmul.default


def _compute(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    return tegula.matmul(a, b, c=bias, beta=0 if bias is None else 1, out_dtype=a.dtype)


def _trace(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    # One meta tensor brings real ones here too, and their result would be left unwritten.
    devices = [str(tensor.device) for tensor in (a, b, bias) if tensor is not None]
    if len(set(devices)) > 1:
        raise ValueError(
            f"matmul: a is {tuple(a.shape)} and b is {tuple(b.shape)}; the tensors must be on one "
            f"device, but are on {', '.join(devices)}."
        )
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batch, a.shape[-2], b.shape[-1]))


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor | None], output: Tensor) -> None:
    a, b, bias = inputs
    ctx.shapes = a.shape, b.shape, None if bias is None else bias.shape
    ctx.b_is_transposed = b.stride(-2) == 1
    # Each operand serves only the other's gradient, so a frozen layer need not keep its input.
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    a, b = ctx.saved_tensors
    a_shape, b_shape, bias_shape = ctx.shapes
    grad_a = grad_b = grad_bias = None
    if ctx.needs_input_grad[0]:
        grad_a = _operator(grad, b.mT, None).sum_to_size(a_shape)
    if ctx.needs_input_grad[1]:
        # In the layout of b, which spares autograd a copy of a weight's gradient.
        if ctx.b_is_transposed:
            grad_b = _operator(grad.mT, a, None).mT.sum_to_size(b_shape)
        else:
            grad_b = _operator(a.mT, grad, None).sum_to_size(b_shape)
    if ctx.needs_input_grad[2]:
        grad_bias = grad.sum_to_size(bias_shape)
    return grad_a, grad_b, grad_bias


_library.impl("matmul", _compute, "CompositeExplicitAutograd")
torch.library.register_fake(_operator, _trace, lib=_library)
torch.library.register_autograd(_operator, _differentiate, setup_context=_save, lib=_library)

if torch.distributed.is_available():
    from tegula._torch_sharding import register_rules

    register_rules(_operator)


def _autocast(tensor: Tensor) -> Tensor:
    """Casts as autocast does for `torch.matmul`."""
    kind = tensor.device.type
    if kind == "meta" or not torch.is_autocast_enabled(kind):
        return tensor
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(kind)) if is_eligible else tensor


def matmul(a: Tensor, b: Tensor, *, bias: Tensor | None = None) -> Tensor:
    """Computes `a @ b + bias`, with autograd, autocast and `torch.compile`.

    `bias` is a vector with an entry for each column of `b`. It is added before rounding.
    """
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            f"matmul: a is {tuple(a.shape)} and b is {tuple(b.shape)}; the columns of a must "
            "match the rows of b."
        )
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(-1), bias=bias).squeeze(-1)
    if a.ndim == 1:
        return matmul(a.unsqueeze(0), b, bias=bias).squeeze(-2)
    if a.ndim > 2 and b.ndim == 2:
        # As one tall matrix, so that the gradient of b is one product too.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return matmul(rows, b, bias=bias).view(*a.shape[:-1], b.shape[1])
    if bias is not None:
        if bias.shape != b.shape[-1:]:
            raise ValueError(
                f"matmul: bias is {tuple(bias.shape)} and b is {tuple(b.shape)}; bias must have "
                "an entry for each column of b."
            )
        bias = _autocast(bias)
    result: Tensor = _operator(_autocast(a), _autocast(b), bias)
    return result


class Linear(torch.nn.Linear):  # type: ignore[misc, unused-ignore]
    """A `torch.nn.Linear` whose products run on Tegula."""

    def forward(self, input: Tensor) -> Tensor:
        return matmul(input, self.weight.t(), bias=self.bias)


def patch(model: Model) -> Model:
    """Turns every `torch.nn.Linear` of the model into a `Linear`, in place, and returns the model.

    The layers stay the same objects, so their parameters, ties, hooks and state dict stay too.
    Subclasses of `torch.nn.Linear` are left alone, since they may compute something else.
    """
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = Linear
    return model
