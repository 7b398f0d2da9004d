"""The layers of transformers that `patch` replaces, besides `torch.nn.Linear`."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor
from transformers import activations, pytorch_utils

from tegula._product import Activation
from tegula._torch_autocast import autocast
from tegula._torch_layers import linear, own_forward
from tegula._torch_rule import takes, takes_layer
from tegula.torch import Linear, _is_stock_linear, gated_matmul

# Those that compute down_proj(act_fn(gate_proj(x)) * up_proj(x)), and their modules.
_GATED_MLPS = {
    f"{family}MLP": f"transformers.models.{family.lower()}.modeling_{family.lower()}"
    for family in ("Gemma", "Gemma2", "Gemma3", "Llama", "Mistral", "Qwen2", "Qwen3")
}
_KNOWN_ACTIVATIONS: list[tuple[type | None, Activation]] = [
    (getattr(activations, "GELUTanh", None), "gelu_tanh"),
    (getattr(activations, "SiLUActivation", None), "silu"),
    (torch.nn.SiLU, "silu"),
]
# By their forward, which a subclass or a replacement would change.
_ACTIVATIONS = [(own_forward(stock), name) for stock, name in _KNOWN_ACTIVATIONS if stock]
_CONV1D_FORWARD = own_forward(pytorch_utils.Conv1D)


class Conv1D(pytorch_utils.Conv1D):  # type: ignore[misc, unused-ignore]
    """Its weight has a row for each input."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return x @ self.weight + self.bias
        else:
            return _forward_of_conv1d(self, x)


def _forward_of_conv1d(layer: Conv1D, x: Tensor) -> Tensor:
    stock = pytorch_utils.Conv1D.forward
    # A parametrization makes a subclass, and computes the weight anew at each access.
    is_stock = stock is _CONV1D_FORWARD and type(layer) is Conv1D
    result = linear(x, layer.weight, 0, layer.bias) if is_stock else None
    return cast(Tensor, stock(layer, x)) if result is None else result


def _is_hooked(layer: torch.nn.Module) -> bool:
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
    )


def _is_every_layer_hooked() -> bool:
    registry = torch.nn.modules.module
    return bool(
        registry._global_forward_hooks
        or registry._global_forward_pre_hooks
        or registry._global_backward_hooks
        or registry._global_backward_pre_hooks
    )


def _is_bare_product(layer: torch.nn.Module) -> bool:
    return (
        type(layer) is Linear
        and type(layer.weight) is torch.nn.Parameter
        and layer.bias is None
        and not _is_hooked(layer)
    )


def _activation_of(layer: Any) -> Activation | None:
    if not isinstance(layer, torch.nn.Module) or _is_hooked(layer):
        return None
    for forward, name in _ACTIVATIONS:
        if type(layer).forward is forward:
            return name
    return None


class _GatedMlp:
    """Runs the gate, the activation and the up projection as one kernel.

    Adapters, hooks and sharding may come after `patch`, so each call looks for them.
    """

    if TYPE_CHECKING:
        gate_proj = up_proj = down_proj = act_fn = cast(Callable[[Tensor], Tensor], None)

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x))
        else:
            return _forward_of_mlp(self, x)


def _forward_of_mlp(mlp: Any, x: Tensor) -> Tensor:
    stock = mlp._stock.forward
    hidden = _hidden(mlp, x) if stock is mlp._own_forward and _is_stock_linear() else None
    result: Tensor = stock(mlp, x) if hidden is None else mlp.down_proj(hidden)
    return result


def _hidden(mlp: Any, x: Tensor) -> Tensor | None:
    gate, up = mlp.gate_proj, mlp.up_proj
    activation = _activation_of(mlp.act_fn)
    if (
        activation is None
        or not (_is_bare_product(gate) and _is_bare_product(up))
        or _is_every_layer_hooked()
        or not takes(x, gate.weight, up.weight)
    ):
        return None
    x, of_gate, of_up = autocast(x), autocast(gate.weight), autocast(up.weight)
    if not (
        takes_layer(x, of_gate, 1, None)
        and takes_layer(x, of_up, 1, None)
        and of_gate.shape == of_up.shape
    ):
        return None
    return gated_matmul(x, of_gate.t(), of_up.t(), activation=activation)


@functools.cache
def __getattr__(name: str) -> type:
    """Makes a gated MLP's subclass on demand, for `patch` and for pickle."""
    if name not in _GATED_MLPS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    stock = getattr(importlib.import_module(_GATED_MLPS[name]), name)
    known = staticmethod(own_forward(stock) or _GatedMlp.forward)
    members = {"__module__": __name__, "_stock": stock, "_own_forward": known}
    return type(name, (_GatedMlp, stock), members)


def replacement_for(stock: type) -> type | None:
    if stock is pytorch_utils.Conv1D:
        return Conv1D
    is_gated_mlp = _GATED_MLPS.get(stock.__name__) == stock.__module__
    return __getattr__(stock.__name__) if is_gated_mlp else None
