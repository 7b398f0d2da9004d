"""Runs the gate, the activation and the up projection of transformers' MLPs as one kernel.

The down projection joins them in one operator for training, and in one native call for inference.
"""

import functools
from typing import Any

import torch
import torch.nn.functional as F  # noqa: F401, N812
from torch import Tensor, nn
from transformers import activations

from tegula import _torch_offered, _torch_packed, _torch_speed
from tegula._gated_form import GatedForm, gated_form
from tegula._mlp import Mlp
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
    rows_of,
    stock_class_named,
)
from tegula._torch_mlp import gated_mlp, infer
from tegula._torch_recompute import as_in_first_pass, is_checkpointed
from tegula._torch_rule import PLAIN_CLASSES, takes, takes_layer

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
_ADAPTED = "has an adapter, or a weight that is no plain parameter"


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

    def _tegula_whole(self) -> Mlp | None:
        form = self._tegula_form
        down = _bare_down(self, form)
        is_taken = down is not None and takes(down)
        return _whole(self, form, *_first_weights(self, form), down) if is_taken else None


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
        done = _fused(self, form, arguments[0]) if len(arguments) == 1 and not keywords else None
        if done is None:
            return stock.forward(self, *arguments, **keywords)
        y, tail = done
        for name in tail:
            y = getattr(self, name)(y)
        return y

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


def _fused(mlp: Any, form: GatedForm, x: Tensor) -> tuple[Tensor, tuple[str, ...]] | None:
    """What Tegula computes, and the layers that are still to be applied to it."""
    layer = mlp._modules.get(form.gate)
    if type(layer) is PackedLinear:
        packed = _packed_hidden(mlp, form, x)
        return None if packed is None else (packed, form.tail)
    if type(layer) is not Linear:
        return None
    count = _torch_speed.MLP_TRAINING_WEIGHT if torch.is_grad_enabled() else 1
    if _torch_speed.is_surely_short(x, layer._tegula_short_size // count):
        return None
    if count > 1 and is_checkpointed():
        count = 1  # it would repeat the down projection, which the stock layers leave out
        if _torch_speed.is_surely_short(x, layer._tegula_short_size):
            return None
    weights = max(count / 2, 1) if form.gate == form.up else count
    precision = mlp._tegula_precision
    if not _torch_speed.pays(x, layer.weight, 0, precision, weights, is_fused=True):
        return None
    if not mlp._tegula_is_on or _why_apart(mlp, form):
        return None
    operands = x, _weight_of(mlp, form.gate), _weight_of(mlp, form.up)
    down = _bare_down(mlp, form)
    if down is None or not takes(*operands, down):
        if not takes(*operands):
            return None
        down = None
    x, (first, second) = autocast(x), _first_weights(mlp, form)
    if not (takes_layer(x, first, 1, None) and _pair_up(first, second)):
        return None
    trains = torch.is_grad_enabled() and (
        x.requires_grad or first.requires_grad or (second is not None and second.requires_grad)
    )
    is_joined = type(x) in PLAIN_CLASSES and (trains or not torch.compiler.is_compiling())
    whole = _whole(mlp, form, first, second, down) if is_joined else None
    if whole is not None and not trains:
        return infer(x, whole), form.tail[1:]
    if whole is not None:
        return gated_mlp(rows_of(x) if x.ndim > 2 else x, whole), form.tail[1:]
    gate, up = first.chunk(2) if second is None else (first, second)
    activation = _activation_of(mlp, form)
    hidden = _torch_offered.gated_matmul(
        rows_of(x), gate.t(), up.t(), None, activation, trains, precision
    )[0]
    return hidden if x.ndim > 1 else hidden.squeeze(0), form.tail


def _weight_of(mlp: Any, name: str) -> Tensor:
    weight: Tensor = mlp._modules[name]._parameters["weight"]
    return weight


def _first_weights(mlp: Any, form: GatedForm) -> tuple[Tensor, Tensor | None]:
    """As `Mlp` holds them."""
    first = autocast(_weight_of(mlp, form.gate))
    if form.gate != form.up:
        return first, autocast(_weight_of(mlp, form.up))
    return (*first.chunk(2)[::-1],) if form.is_gate_second else (first, None)


def _pair_up(first: Tensor, up: Tensor | None) -> bool:
    if up is None:
        return bool(first.shape[0] % 2 == 0)
    return bool((up.dtype, up.device, up.shape) == (first.dtype, first.device, first.shape))


def _bare_down(mlp: Any, form: GatedForm) -> Tensor | None:
    """The down projection's weight, if that layer is a bare product of the MLP's precision."""
    layer = mlp._modules.get(form.tail[0]) if form.tail else None
    if type(layer) is not Linear or _why_not_bare(layer) or not layer._tegula_is_on:
        return None
    is_alike = layer._tegula_precision == mlp._tegula_precision
    return _weight_of(mlp, form.tail[0]) if is_alike else None


def _whole(
    mlp: Any, form: GatedForm, first: Tensor, up: Tensor | None, down: Tensor | None
) -> Mlp | None:
    """The MLP with its down projection, if Tegula would run that too."""
    precision = mlp._tegula_precision
    if down is None or not _torch_speed.has_no_objection(
        first.device, first.dtype, precision, False
    ):
        return None
    down, depth = autocast(down), first.shape[0] // (2 if up is None else 1)
    if (down.dtype, down.device, down.shape[1:]) != (first.dtype, first.device, (depth,)):
        return None
    return Mlp(first, up, down, None, _activation_of(mlp, form) or "", precision)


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
    gate, up = mlp._modules.get(form.gate), mlp._modules.get(form.up)
    is_packed = type(gate) is type(up) is PackedLinear
    if is_packed and (gate is up or gate.kind_with(up) is None):
        return "its packed weights are one matrix, differ in kind, or have activation order"
    for name, layer in ((form.gate, gate), (form.up, up)):
        reason = _why_not_bare(layer) if is_packed or type(layer) is Linear else _ADAPTED
        if reason:
            return f"{name} {reason}"
    if _activation_of(mlp, form) is None:
        return "its activation has a hook, or is none that Tegula fuses"
    return None


def _why_not_bare(layer: Any) -> str | None:
    # A module's attributes are slow to find.
    if type(layer._parameters.get("weight")) is not nn.Parameter:
        return _ADAPTED
    if layer._parameters.get("bias", True) is not None:
        return "has a bias"
    return "has a hook" if is_hooked(layer) else None


def _activation_of(mlp: Any, form: GatedForm) -> Activation | None:
    if form.activation is None:
        return "silu" if nn.functional.silu is _STOCK_SILU else None
    return activation_of_layer(mlp._modules.get(form.activation))


def activation_of_layer(layer: Any) -> Activation | None:
    if not isinstance(layer, nn.Module) or is_hooked(layer):
        return None
    for forward, name in _ACTIVATIONS:
        if type(layer).forward is forward:
            return name
    return None


def is_hooked(layer: nn.Module) -> bool:
    """By a hook of its own, or by one for every layer."""
    registry = nn.modules.module
    hook = (
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
        or registry._global_forward_hooks
        or registry._global_forward_pre_hooks
        or registry._global_backward_hooks
        or registry._global_backward_pre_hooks
    )
    return as_in_first_pass(bool(hook))
