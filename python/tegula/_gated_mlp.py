"""Runs the gate, the activation and the up projection of transformers' MLPs as one kernel."""

import functools
from typing import Any

import torch
import torch.nn.functional as F  # noqa: F401, N812
from torch import Tensor, nn
from transformers import activations

from tegula import _torch_offered, _torch_packed, _torch_speed
from tegula._gated_form import GatedForm, gated_form
from tegula._packed_layers import PackedLinear, takes_packed
from tegula._product import Activation
from tegula._torch_autocast import autocast
from tegula._torch_layers import (
    LayerProduct,
    Linear,
    Patched,
    is_stock_linear,
    own_forward,
    pickled_name,
    stock_class_named,
)
from tegula._torch_rule import takes, takes_layer

_KNOWN_ACTIVATIONS: list[tuple[type | None, Activation]] = [
    (getattr(activations, "SiLUActivation", None), "silu"),
    (nn.SiLU, "silu"),
    (getattr(activations, "GELUTanh", None), "gelu_tanh"),
    (activations.NewGELUActivation, "gelu_tanh"),
    (activations.GELUActivation, "gelu"),
]
# By their forward, which a subclass or a replacement would change.
_ACTIVATIONS = [(own_forward(stock), name) for stock, name in _KNOWN_ACTIVATIONS if stock]
_STOCK_SILU = nn.functional.silu


class GatedMlp(Patched):
    """Adapters, hooks and sharding may come after `patch`, so each call looks for them."""

    _tegula_stock: Any
    _tegula_own_forward: Any
    _tegula_form: Any

    def _tegula_product(self) -> LayerProduct | str:
        form = self._tegula_form
        if reason := _why_apart(self, form):
            return reason
        fused = getattr(self, form.gate), getattr(self, form.up)
        if type(fused[0]) is PackedLinear:
            return LayerProduct(
                fused[1].packed(), None, fused[0].packed(), _activation_of(self, form), fused
            )
        gate, up = _halves(form, fused[0].weight, fused[1].weight)
        return LayerProduct(up.t(), None, gate.t(), _activation_of(self, form), fused)


@functools.cache
def fused_class(stock: Any) -> type | None:
    """The subclass that fuses, or None if the class is no gated MLP."""
    own = own_forward(stock)
    form = None if own is None else gated_form(own)
    if own is None or form is None:
        return None

    # TorchScript and torch.fx see the stock signature. TorchScript also reads the stock source, and
    # looks up its `torch`, `nn` and `F` in this file.
    @functools.wraps(own)
    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        hidden = _hidden(self, form, arguments[0]) if len(arguments) == 1 and not keywords else None
        if hidden is None:
            return stock.forward(self, *arguments, **keywords)
        for name in form.tail:
            hidden = getattr(self, name)(hidden)
        return hidden

    members = {
        "__module__": __name__,
        "__qualname__": pickled_name(stock),
        "forward": forward,
        "_tegula_stock": stock,
        "_tegula_own_forward": staticmethod(own),
        "_tegula_form": form,
    }
    return type(stock.__name__, (GatedMlp, stock), members)


def __getattr__(qualified_name: str) -> type:
    """Lets pickle find a subclass that this process has not made yet."""
    stock = stock_class_named(qualified_name, __name__)
    return fused_class(stock) or stock


def _hidden(mlp: Any, form: GatedForm, x: Tensor) -> Tensor | None:
    layer, precision = getattr(mlp, form.gate), mlp._tegula_precision
    if type(layer) is PackedLinear:
        return _packed_hidden(mlp, form, x)
    if type(layer) is not Linear:
        return None
    gate = layer.weight
    if not _torch_speed.pays(
        x, gate, 0, precision, 1 if form.gate == form.up else 2, is_fused=True
    ):
        return None
    if not mlp._tegula_is_on or _why_apart(mlp, form):
        return None
    up = getattr(mlp, form.up).weight
    if not takes(x, gate, up):
        return None
    x = autocast(x)
    gate = autocast(gate)
    gate, up = _halves(form, gate, gate if form.gate == form.up else autocast(up))
    if (
        not (takes_layer(x, gate, 1, None) and takes_layer(x, up, 1, None))
        or gate.shape != up.shape
    ):
        return None
    trains = torch.is_grad_enabled() and (x.requires_grad or gate.requires_grad or up.requires_grad)
    rows = x if x.ndim > 1 else x.unsqueeze(0)
    activation = _activation_of(mlp, form)
    hidden: Tensor = _torch_offered.gated_matmul(
        rows, gate.t(), up.t(), None, activation, trains, precision
    )[0]
    return hidden if x.ndim > 1 else hidden.squeeze(0)


def _packed_hidden(mlp: Any, form: GatedForm, x: Tensor) -> Tensor | None:
    if not (isinstance(x, Tensor) and x.ndim > 1 and mlp._tegula_is_on) or _why_apart(mlp, form):
        return None
    x, gate, up = autocast(x), getattr(mlp, form.gate), getattr(mlp, form.up)
    if not takes_packed(x):
        return None
    activation = _activation_of(mlp, form) or ""
    return _torch_packed.gated_matmul(
        x, gate.weight, up.weight, gate.kind_with(up), activation, waits=False
    )


def _halves(form: GatedForm, gate: Tensor, up: Tensor) -> tuple[Tensor, ...]:
    if form.gate != form.up:
        return gate, up
    first, second = gate.chunk(2)
    return (second, first) if form.is_gate_second else (first, second)


def _why_apart(mlp: Any, form: GatedForm) -> str | None:
    if mlp._tegula_stock.forward is not mlp._tegula_own_forward or not is_stock_linear():
        return "something has replaced its forward, or that of its layers"
    gate, up = getattr(mlp, form.gate), getattr(mlp, form.up)
    is_packed = type(gate) is type(up) is PackedLinear
    if is_packed and (gate is up or gate.kind_with(up) is None):
        return "its packed weights are one matrix, differ in kind, or have activation order"
    for name, layer in ((form.gate, gate), (form.up, up)):
        if not (is_packed or type(layer) is Linear) or type(layer.weight) is not nn.Parameter:
            return f"{name} has an adapter, or a weight that is no plain parameter"
        if layer.bias is not None:
            return f"{name} has a bias"
        if is_hooked(layer) or is_every_layer_hooked():
            return f"{name} has a hook"
    if _activation_of(mlp, form) is None:
        return "its activation has a hook, or is none that Tegula fuses"
    return None


def _activation_of(mlp: Any, form: GatedForm) -> Activation | None:
    if form.activation is None:
        return "silu" if nn.functional.silu is _STOCK_SILU else None
    return activation_of_layer(getattr(mlp, form.activation))


def activation_of_layer(layer: Any) -> Activation | None:
    if not isinstance(layer, nn.Module) or is_hooked(layer):
        return None
    for forward, name in _ACTIVATIONS:
        if type(layer).forward is forward:
            return name
    return None


def is_hooked(layer: nn.Module) -> bool:
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
    )


def is_every_layer_hooked() -> bool:
    registry = nn.modules.module
    return bool(
        registry._global_forward_hooks
        or registry._global_forward_pre_hooks
        or registry._global_backward_hooks
        or registry._global_backward_pre_hooks
    )
