"""Tegula for PyTorch models: differentiable products, and `patch` and its companions.

All of them work under autocast, `torch.compile(fullgraph=True)` and CUDA graphs. Under forward
mode and the transforms of `torch.func`, PyTorch's own products run in their place.
"""

import os
from typing import Any

import torch
from torch import Tensor

from tegula import _experts_backend, _torch_packed, _torch_products
from tegula._packed_layers import PackedLinear
from tegula._product import Activation
from tegula._torch_autocast import autocast
from tegula._torch_everywhere import disable, enable
from tegula._torch_layers import Linear
from tegula._torch_loss import linear_cross_entropy
from tegula._torch_patch import patch, unpatch
from tegula._torch_report import report
from tegula._torch_rule import is_transformed
from tegula._torch_warm import warm
from tegula._weights import PackedWeights, common_kind

__all__ = [
    "Linear",
    "PackedLinear",
    "disable",
    "enable",
    "from_pretrained",
    "gated_matmul",
    "grouped_matmul",
    "linear_cross_entropy",
    "matmul",
    "patch",
    "report",
    "unpatch",
    "warm",
]

if torch.distributed.is_available():
    from tegula._torch_sharding import register_rules

    register_rules(torch.ops.tegula.matmul.default, torch.ops.tegula.offered_matmul.default)

_experts_backend.register()


def from_pretrained(
    name_or_folder: str | os.PathLike[str], *, device: Any = None, **keywords: Any
) -> Any:
    """Loads a model of transformers from a quantised checkpoint, keeps it packed, and patches it.

    It reads GPTQ, AWQ, compressed-tensors, block FP8 and gpt-oss. A float checkpoint stays float.

    Args:
        device: where the model goes, and where its weights are packed. By default the CPU.
        keywords: those of transformers' `from_pretrained`, such as `dtype` and `device_map`.
    """
    from tegula._pretrained import load

    wants_info = keywords.pop("output_loading_info", False)
    model, info = load(name_or_folder, device, keywords)
    return (patch(model), info) if wants_info else patch(model)


def _refusal(rule: str, **tensors: Any) -> ValueError:
    shapes = " and ".join(f"{name} is {tuple(tensor.shape)}" for name, tensor in tensors.items())
    return ValueError(f"{shapes}; {rule}.")


def _not_a_tensor(name: str, value: object) -> TypeError:
    return TypeError(f"{name} is of type {type(value).__name__}; it must be a PyTorch tensor.")


def _check_shapes(a: Tensor, b: Tensor | PackedWeights, offsets: Tensor | None) -> None:
    """The operators check for themselves, but not while they are traced."""
    if not isinstance(a, Tensor):
        raise _not_a_tensor("a", a)
    if not isinstance(b, Tensor | PackedWeights):
        raise _not_a_tensor("b", b)
    if offsets is not None and not isinstance(offsets, Tensor):
        raise _not_a_tensor("offsets", offsets)
    a_shape, b_shape = a.shape, b.shape
    if not a_shape or not b_shape or a_shape[-1] != b_shape[-2 if len(b_shape) > 1 else 0]:
        raise _refusal("the columns of a must match the rows of b", a=a, b=b)
    if offsets is not None and not (
        (a.ndim, offsets.ndim) == (2, 1) and b.ndim > 1 and b_shape[:-2] in ((), offsets.shape)
    ):
        rule = "they must be (M, K), then (groups, K, N) or (K, N), then (groups,)"
        raise _refusal(rule, a=a, b=b, offsets=offsets)


def matmul(a: Tensor, b: Tensor | PackedWeights, *, bias: Tensor | None = None) -> Tensor:
    """Computes `a @ b + bias`, with gradients.

    `bias` is a vector with an entry for each column of `b`. It is added before rounding.
    """
    _check_shapes(a, b, None)
    if isinstance(b, Tensor) and b.ndim == 1:
        return matmul(a, b.unsqueeze(-1), bias=bias).squeeze(-1)
    if a.ndim == 1:
        return matmul(a.unsqueeze(0), b, bias=bias).squeeze(-2)
    if bias is not None:
        if not isinstance(bias, Tensor):
            raise _not_a_tensor("bias", bias)
        if bias.shape != (b.shape[-1],):
            raise _refusal("bias must have an entry for each column of b", bias=bias, b=b)
    if is_transformed():
        product = a @ (
            b if isinstance(b, Tensor) else _torch_packed.unpacked(b.data, b._kind, a.dtype).mT
        )
        return product if bias is None else product + bias.to(product.dtype)
    added = None if bias is None else autocast(bias)
    if isinstance(b, PackedWeights):
        result: Tensor = _torch_packed.matmul(autocast(a), b.data, added, None, b._kind, True)
    else:
        result = _torch_products.matmul(autocast(a), autocast(b), added)
    return result


def gated_matmul(
    a: Tensor,
    gate: Tensor | PackedWeights,
    up: Tensor | PackedWeights,
    *,
    activation: Activation = "silu",
    offsets: Tensor | None = None,
) -> Tensor:
    """Computes `activation(a @ gate) * (a @ up)` in one kernel, with gradients.

    With `offsets`, the products are grouped as in `grouped_matmul`.
    """
    _check_shapes(a, up, offsets)
    if not isinstance(gate, Tensor | PackedWeights):
        raise _not_a_tensor("gate", gate)
    if gate.shape != up.shape or up.ndim < 2:
        raise _refusal("they must be matrices, or batches of them, of one shape", gate=gate, up=up)
    if activation not in _torch_products.ACTIVATIONS:
        choices = ", ".join(_torch_products.ACTIVATIONS)
        raise ValueError(f"activation is {activation!r}; it must be one of {choices}.")
    if a.ndim == 1:
        return gated_matmul(a.unsqueeze(0), gate, up, activation=activation).squeeze(-2)
    if offsets is None and is_transformed():
        activated: Tensor = _torch_products.ACTIVATIONS[activation][0](matmul(a, gate))
        return activated * matmul(a, up)
    if isinstance(gate, PackedWeights) or isinstance(up, PackedWeights):
        if not (
            isinstance(gate, PackedWeights)
            and isinstance(up, PackedWeights)
            and (kind := common_kind(gate._kind, up._kind))
        ):
            raise TypeError("gate and up must be packed alike, or neither.")
        return _torch_packed.gated_matmul(
            autocast(a), gate.data, up.data, kind, activation, offsets=offsets
        )
    trains = torch.is_grad_enabled() and (a.requires_grad or gate.requires_grad or up.requires_grad)
    result: Tensor = _torch_products.gated_matmul(
        autocast(a), autocast(gate), autocast(up), offsets, activation, trains
    )[0]
    return result


def grouped_matmul(a: Tensor, b: Tensor | PackedWeights, offsets: Tensor) -> Tensor:
    """Computes `tegula.grouped_matmul(a, b, offsets)`, in either form, with gradients.

    Rows past the last group are zero, and so are their gradients.
    """
    if offsets is None:
        raise _not_a_tensor("offsets", offsets)
    _check_shapes(a, b, offsets)
    if isinstance(b, PackedWeights):
        result: Tensor = _torch_packed.matmul(autocast(a), b.data, None, offsets, b._kind, True)
    else:
        result = _torch_products.grouped_matmul(autocast(a), autocast(b), offsets, None)
    return result
