"""The linear layer that `patch` puts in place of PyTorch's, and what it shares with the others."""

import functools
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from tegula import _torch_offered, _torch_speed
from tegula._mlp import Mlp
from tegula._torch_autocast import autocast
from tegula._torch_rule import PLAIN_CLASSES, SHARDED_CLASSES, takes, takes_layer
from tegula._torch_speed import is_capturing, raw_stream


@dataclass(frozen=True)
class LayerProduct:
    """What a layer multiplies its input by, for `report` and `warm`."""

    b: Any  # a tensor or packed weights, as is the gate
    bias: Tensor | None
    gate: Any = None
    activation: str | None = None
    fused_layers: tuple[torch.nn.Module, ...] = ()

    @staticmethod
    def of(weight: Tensor, depth_axis: int, bias: Tensor | None) -> "LayerProduct | str":
        if type(weight) not in PLAIN_CLASSES + SHARDED_CLASSES:
            return f"its weight is a {type(weight).__name__}"
        if weight.layout != torch.strided or weight.ndim != 2:
            return "its weight is no dense matrix"
        return LayerProduct(weight.t() if depth_axis == 1 else weight, bias)


class Patched:
    """The first base of every class that `patch` gives a layer. The second is the stock class."""

    _tegula_precision: str | None = None  # an instance has its own, if `patch` was given one
    # `unpatch` clears this where FSDP or a parametrization has since made a subclass.
    _tegula_is_on = True
    # What `patch` found: see `short_input_size`.
    _tegula_short_size = 0

    def _tegula_sides(self) -> tuple[int, int] | None:
        """The inputs and outputs of a layer that is one matrix."""
        return None

    def _tegula_product(self) -> LayerProduct | str:
        """Or else the reason why the layer has none for Tegula."""
        raise NotImplementedError

    def _tegula_whole(self) -> Mlp | None:
        """The MLP that it is as a whole, once `_tegula_product` has given float weights."""
        return None


def change_class(layer: torch.nn.Module, new: Any) -> None:
    old_forward = type(layer).forward
    layer.__class__ = new
    # A wrapper such as accelerate's keeps the bound method that it calls on the layer.
    for name, value in vars(layer).items():
        if isinstance(value, MethodType) and value.__func__ is old_forward:
            owner: torch.nn.Module = value.__self__
            vars(layer)[name] = MethodType(type(owner).forward, owner)


def pickled_name(stock: type) -> str:
    """The `__qualname__` of a subclass that is made at run time. It says which class that is of."""
    return f"{stock.__module__}.{stock.__name__}".replace(".", "/")


def stock_class_named(qualified_name: str, asked_module: str) -> type:
    """The inverse, for a module's `__getattr__`."""
    if not qualified_name.startswith("transformers/"):
        raise AttributeError(f"module {asked_module!r} has no attribute {qualified_name!r}")
    module, _, name = qualified_name.replace("/", ".").rpartition(".")
    stock: type = getattr(importlib.import_module(module), name)
    return stock


def own_forward(stock: type) -> Callable[..., Any] | None:
    """The `forward` that the class's source defines, or None if something has replaced it."""
    forward = stock.__dict__.get("forward")
    code = getattr(forward, "__code__", None)
    source = getattr(sys.modules.get(stock.__module__), "__file__", None)
    is_own = code is not None and code.co_filename == source and code.co_name == "forward"
    return forward if is_own else None


def rows_of(x: Tensor) -> Tensor:
    """A layer's input as the left operand of its product."""
    if x.ndim > 2 and torch.is_grad_enabled() and not x.is_contiguous():
        # Where PyTorch keeps a copy for the gradient, the caller may go on to change the input.
        return x.flatten(0, -2).view(x.shape)
    return x if x.ndim > 1 else x.unsqueeze(0)


def linear(
    layer: Patched, x: Tensor, weight: Tensor, depth_axis: int, bias: Tensor | None
) -> Tensor | None:
    """The layer's result, or None if it is PyTorch's to compute."""
    precision = layer._tegula_precision
    if not (
        _torch_speed.pays(x, weight, 1 - depth_axis, precision)
        and layer._tegula_is_on
        and takes(x, weight, bias)
    ):
        return None
    x, weight, bias = autocast(x), autocast(weight), None if bias is None else autocast(bias)
    if not takes_layer(x, weight, depth_axis, bias):
        return None
    b = weight.t() if depth_axis == 1 else weight
    result: Tensor = _torch_offered.matmul(rows_of(x), b, bias, precision)
    return result if x.ndim > 1 else result.squeeze(0)


class Linear(Patched, torch.nn.Linear):  # type: ignore[misc, unused-ignore]
    """A `torch.nn.Linear` whose products run on Tegula where that is expected to be faster."""

    # TorchScript reads the stock source, and looks up its `F` in this file.
    @functools.wraps(nn.Linear.forward)
    def forward(self, input: Tensor) -> Tensor:
        # This is `is_surely_short`, whose call alone would cost a small decoder 1%.
        if (
            not is_dynamo_compiling()
            and type(input) is Tensor
            and (input.numel() < self._tegula_short_size) is True
            and input.is_cuda
            and not (raw_stream(-1) and is_capturing())
            and nn.Linear.forward is _STOCK_FORWARD
        ):
            # A module's attributes are slow to find, so this makes up for the time of those tests.
            own = self._parameters
            if type(self) is Linear and "weight" in own and "bias" in own:
                return F.linear(input, own["weight"], own["bias"])
        return _forward_of_linear(self, input)

    def _tegula_sides(self) -> tuple[int, int]:
        return self.in_features, self.out_features

    def _tegula_product(self) -> LayerProduct | str:
        if not is_stock_linear():
            return "something has replaced its forward, or F.linear"
        # In training, reading a parametrized weight may advance its state, as in spectral_norm.
        modes = {module: module.training for module in self.modules()}
        try:
            self.eval()
            return LayerProduct.of(self.weight, 1, self.bias)
        finally:
            for module, mode in modes.items():
                module.training = mode


_STOCK_FORWARD = own_forward(torch.nn.Linear)
_STOCK_LINEAR = torch._C._nn.linear


def is_stock_linear() -> bool:
    """Whether nothing has replaced what a `torch.nn.Linear` computes."""
    return nn.Linear.forward is _STOCK_FORWARD and F.linear is _STOCK_LINEAR


def _forward_of_linear(layer: Linear, x: Tensor) -> Tensor:
    if not is_stock_linear():
        return torch.nn.Linear.forward(layer, x)
    # A parametrization computes them anew at each access.
    weight, bias = layer.weight, layer.bias
    result = linear(layer, x, weight, 1, bias)
    return F.linear(x, weight, bias) if result is None else result
