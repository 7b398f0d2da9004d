"""The layers of transformers that `patch` replaces, besides `torch.nn.Linear`."""

import importlib
from typing import cast

import torch
from torch import Tensor
from transformers import pytorch_utils

from tegula._gated_mlp import fused_class
from tegula._torch_layers import LayerProduct, Patched, linear, own_forward
from tegula._torch_speed import is_surely_short

_CONV1D_FORWARD = own_forward(pytorch_utils.Conv1D)


class Conv1D(Patched, pytorch_utils.Conv1D):  # type: ignore[misc, unused-ignore]
    """Its weight has a row for each input."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return x @ self.weight + self.bias
        else:
            return _forward_of_conv1d(self, x)

    def _tegula_sides(self) -> tuple[int, int] | None:
        return (self.weight.numel() // self.nf, self.nf) if _is_stock(self) else None

    def _tegula_product(self) -> LayerProduct | str:
        if not _is_stock(self):
            return "it has a parametrization, or something has replaced its forward"
        return LayerProduct.of(self.weight, 0, self.bias)


def _is_stock(layer: Conv1D) -> bool:
    # A parametrization makes a subclass, and computes the weight anew at each access.
    return pytorch_utils.Conv1D.forward is _CONV1D_FORWARD and type(layer) is Conv1D


def _forward_of_conv1d(layer: Conv1D, x: Tensor) -> Tensor:
    is_offered = not is_surely_short(x, layer._tegula_short_size) and _is_stock(layer)
    result = linear(layer, x, layer.weight, 0, layer.bias) if is_offered else None
    return cast(Tensor, pytorch_utils.Conv1D.forward(layer, x)) if result is None else result


def replacement_for(stock: type) -> type | None:
    return Conv1D if stock is pytorch_utils.Conv1D else fused_class(stock)


def __getattr__(name: str) -> type:
    """Models that version 0.1 pickled look for their gated MLPs here, as in `LlamaMLP`."""
    if not name.endswith("MLP"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    family = name.removesuffix("MLP").lower()
    module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    stock: type = getattr(module, name)
    return fused_class(stock) or stock
