"""The expert layers of transformers: their forms, and a backend for float weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe

from tegula import _clamped_swiglu, _torch_offered, _torch_speed
from tegula._experts_backend import BACKEND
from tegula._gated_mlp import activation_of_layer
from tegula._packed_layers import Projection
from tegula._torch_autocast import autocast, autocast_type
from tegula._torch_mixture import mix, mix_at_once
from tegula._torch_routing import combine, dispatch, route
from tegula._torch_rule import TYPES, is_plain_inference, takes


def is_experts(layer: Any) -> bool:
    """Whether it is a gated layer of experts that takes transformers' backends."""
    return (
        getattr(layer, "has_gate", False) is True
        and hasattr(layer, "is_transposed")
        and hasattr(layer, "_apply_gate")
        and not getattr(layer, "has_post_expert_norm", False)
    )


def matrices_of(layer: Any, name: str) -> Tensor:
    """As (experts, K, N)."""
    weight: Tensor = getattr(layer, name)
    return weight if layer.is_transposed else weight.mT


def halves(layer: Any, both: Tensor) -> Any:
    """The gate's and the up projection's parts of the last dimension."""
    return both.chunk(2, -1) if _is_concatenated(layer) else (both[..., ::2], both[..., 1::2])


def joined(layer: Any, gate: Tensor, up: Tensor) -> Tensor:
    if _is_concatenated(layer):
        return torch.cat((gate, up), -1)
    return torch.stack((gate, up), -1).flatten(-2)


def _is_concatenated(layer: Any) -> bool:
    return bool(getattr(layer, "is_concatenated", not _is_gpt_oss(layer)))


def _is_gpt_oss(layer: Any) -> bool:
    return getattr(type(layer)._apply_gate, "__qualname__", "") == "GptOssExperts._apply_gate"


def is_well_formed(x: Tensor, choices: Tensor, weights: Tensor) -> Any:
    are_matrices = x.ndim == choices.ndim == 2
    return are_matrices and x.shape[0] == choices.shape[0] and weights.shape == choices.shape


def fused_gate(layer: Any) -> tuple[str, tuple[float, ...]] | None:
    """The activation and its constants, if an epilogue can do what `_apply_gate` does."""
    if "_apply_gate" in vars(layer):
        return None
    if type(layer)._apply_gate is moe._default_apply_gate:
        activation = activation_of_layer(layer.act_fn)
        return None if activation is None else (activation, ())
    # A wrapper takes the name of what it wraps.
    is_own = _is_gpt_oss(layer) and not hasattr(type(layer)._apply_gate, "__wrapped__")
    if is_own and _clamped_swiglu.takes(layer.alpha, layer.limit):
        return _clamped_swiglu.NAME, (float(layer.alpha), float(layer.limit))
    return None


def clamping(layer: Any) -> tuple[float, ...] | None:
    """The constants of gpt-oss's gate, if the layer has that."""
    activation, constants = fused_gate(layer) or (None, None)
    return constants if activation == _clamped_swiglu.NAME else None


def plain_activation(layer: Any) -> str | None:
    """That of a gate which has neither constants nor biases, and which an epilogue can do."""
    fused = fused_gate(layer)
    return None if fused is None or fused[1] or layer.has_bias else fused[0]


def biases_of(layer: Any) -> tuple[Tensor | None, Tensor | None]:
    if not layer.has_bias:
        return None, None
    return autocast(layer.gate_up_proj_bias), autocast(layer.down_proj_bias)


def three_biases(layer: Any) -> tuple[Tensor | None, ...]:
    """Those of the gate, the up and the down projection."""
    first, down = biases_of(layer)
    return (None,) * 3 if first is None else (*halves(layer, first), down)


def verdict(layer: Any) -> tuple[str, str]:
    """Who runs the layer here and now, and why."""
    for part in layer.modules():
        if isinstance(part, Projection):
            return "Tegula", f"its experts are packed {part.packed().format}"
    if layer.config._experts_implementation != BACKEND:
        return "PyTorch", f"its backend is {layer.config._experts_implementation}"
    dtype = autocast_type(layer.gate_up_proj)
    if dtype not in TYPES:
        return "PyTorch", f"its weight is of {dtype}"
    reason = _torch_speed.objection(layer.gate_up_proj.device, dtype, "full", True)
    return ("PyTorch", reason) if reason else ("Tegula", "routing, grouped products and their sum")


def forward(layer: Any, x: Tensor, choices: Tensor, weights: Tensor) -> Any:
    if not is_experts(layer):
        return _stock_forward(layer, x, choices, weights)
    first, down = layer.gate_up_proj, layer.down_proj
    dtype = autocast_type(first)
    if not (dtype in TYPES and _torch_speed.has_no_objection(x.device, dtype, "full", True)):
        return _stock_forward(layer, x, choices, weights)
    activation = plain_activation(layer)
    # Generation is bound by the host, for which the steps below take as long as the launches.
    if type(x) is Tensor and is_plain_inference():
        gate = activation or _clamped_gate(layer, x, down)
        y = gate and mix_at_once(x, choices, weights, first, down, not layer.is_transposed, gate)
        if y is not None:
            return y
    if not (
        takes(x, choices, weights, first, down)
        and autocast_type(x) is dtype
        and is_well_formed(x, choices, weights)
    ):
        return _stock_forward(layer, x, choices, weights)
    first, down = autocast(first), autocast(down)
    if not layer.is_transposed:
        first, down = first.mT, down.mT
    if activation is not None:
        return mix(autocast(x), choices, weights, first, down, activation).to(x.dtype)
    first_bias, down_bias = biases_of(layer)
    routing = route(choices, first.shape[0])
    rows = dispatch(autocast(x), routing)
    sums = _torch_offered.grouped_matmul(rows, first, routing.offsets, first_bias)
    constants = clamping(layer)
    if constants is None:
        hidden = layer._apply_gate(sums)
    else:
        hidden = _clamped_swiglu.of_alternating(constants[0], constants[1], sums)
    rows = _torch_offered.grouped_matmul(hidden.to(down.dtype), down, routing.offsets, down_bias)
    return combine(rows, routing, weights).to(x.dtype)


def _clamped_gate(layer: Any, x: Tensor, down: Tensor) -> Any:
    """gpt-oss's, as the native call takes it, or None."""
    constants = clamping(layer)
    if constants is None or not layer.has_bias:
        return None
    kernel = _clamped_swiglu.loaded(x, down.shape[-2 if layer.is_transposed else -1])
    return kernel and (kernel, *constants, layer.gate_up_proj_bias, layer.down_proj_bias)


def _stock_forward(layer: Any, *arguments: Any) -> Any:
    name = getattr(layer, "_tegula_stock_backend", None)
    eager = type(layer).forward.__wrapped__
    is_eager = name in (None, "eager", BACKEND)
    return (eager if is_eager else moe.ALL_EXPERTS_FUNCTIONS[name])(layer, *arguments)


moe.ExpertsInterface.register(BACKEND, forward)


def select_backend(layers: Sequence[Any]) -> None:
    """The layers share their configuration, which names the backend."""
    for layer in layers:
        if layer.config._experts_implementation != BACKEND:
            layer._tegula_stock_backend = layer.config._experts_implementation
            layer._tegula_backend = forward  # so that unpickling a model registers it
    for layer in layers:
        layer.config._experts_implementation_internal = BACKEND


def restore_backend(layer: Any) -> None:
    vars(layer).pop("_tegula_backend", None)
    stock = vars(layer).pop("_tegula_stock_backend", "eager")
    if layer.config._experts_implementation == BACKEND:
        layer.config._experts_implementation_internal = stock
