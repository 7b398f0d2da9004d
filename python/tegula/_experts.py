"""The expert layers of transformers: a backend for float weights, and a class for packed ones."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers.integrations import moe

from tegula import _clamped_swiglu, _torch_offered, _torch_packed, _torch_speed
from tegula._experts_backend import BACKEND
from tegula._gated_mlp import activation_of_layer
from tegula._packed_layers import (
    Projection,
    hidden_parameters,
    quantized,
    requantized,
    take_tensors,
    takes_packed,
)
from tegula._torch_autocast import autocast, autocast_type
from tegula._torch_layers import change_class, pickled_name, stock_class_named
from tegula._torch_mixture import mix, mix_at_once
from tegula._torch_routing import Routing, combine, dispatch, route
from tegula._torch_rule import TYPES, is_plain_inference, is_transformed, takes
from tegula._weights import Format, PackedWeights

ROLES = "gate", "up", "down"
_STOCK_WEIGHTS = "gate_up_proj", "down_proj"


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


def _is_well_formed(x: Tensor, choices: Tensor, weights: Tensor) -> Any:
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
    """As ROLES lists them."""
    first, down = biases_of(layer)
    return (None,) * 3 if first is None else (*halves(layer, first), down)


def verdict(layer: Any) -> tuple[str, str]:
    """Who runs the layer here and now, and why."""
    if isinstance(layer, PackedExperts):
        return "Tegula", f"its experts are packed {cast(Any, layer).projections[0].packed().format}"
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
    if activation is not None and type(x) is Tensor and is_plain_inference():
        y = mix_at_once(x, choices, weights, first, down, not layer.is_transposed, activation)
        if y is not None:
            return y
    if not (
        takes(x, choices, weights, first, down)
        and autocast_type(x) is dtype
        and _is_well_formed(x, choices, weights)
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


class PackedExperts:
    """The first base of a layer whose `projections` are packed. The second is the stock class."""

    def forward(self: Any, x: Tensor, choices: Tensor, weights: Tensor) -> Tensor:
        if not _is_well_formed(x, choices, weights):
            raise ValueError(
                f"the tokens are {tuple(x.shape)}, their choices {tuple(choices.shape)} and their "
                f"weights {tuple(weights.shape)}; they must be (T, width), (T, k) and (T, k)."
            )
        if is_transformed():
            floats = copy.copy(self)
            floats._parameters = self._parameters | dict(StackedFloats.write(self))
            return _eager_forward(floats, x, choices, weights)
        gate, up, down = self.projections
        gate_bias, up_bias, down_bias = three_biases(self)
        routing = route(choices, gate.weight.shape[0])
        rows = dispatch(autocast(x), routing)
        fused, kind = fused_gate(self), gate.kind_with(up)
        if fused is not None and kind is not None and takes_packed(rows):
            hidden = _torch_packed.gated_matmul(
                rows,
                gate.weight,
                up.weight,
                kind,
                *fused,
                biases=(gate_bias, up_bias),
                offsets=routing.offsets,
                waits=False,
            )
        else:
            gate_sum = _project(gate, rows, gate_bias, routing, choices)
            up_sum = _project(up, rows, up_bias, routing, choices)
            hidden = self._apply_gate(joined(self, gate_sum, up_sum)).to(rows.dtype)
        return combine(_project(down, hidden, down_bias, routing, choices), routing, weights).to(
            x.dtype
        )

    def _save_to_state_dict(
        self: Any, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for key, tensor in self.stored.write(self):
            destination[prefix + key] = tensor.cpu()
        with hidden_parameters(self, *_STOCK_WEIGHTS):
            nn.Module._save_to_state_dict(self, destination, prefix, keep_vars)

    def _load_from_state_dict(
        self: Any,
        state: dict[str, Tensor],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        *lists: Any,
    ) -> None:
        tensors, rest = take_tensors(state, prefix, self.stored.keys(), missing)
        if tensors:
            old = self.projections[0].packed()
            self.stored.read(self, prefix, tensors, old.device)
            self.projections.to(old.dtype)
        with hidden_parameters(self, *_STOCK_WEIGHTS):
            nn.Module._load_from_state_dict(self, rest, prefix, metadata, strict, missing, *lists)


def _eager_forward(layer: Any, *arguments: Tensor) -> Tensor:
    stock: Any = super(PackedExperts, layer)
    y: Tensor = stock.forward.__wrapped__(layer, *arguments)
    return y


def _project(
    projection: Projection, rows: Tensor, bias: Tensor | None, routing: Routing, choices: Tensor
) -> Any:
    if not takes_packed(rows):
        return _torch_offered.grouped_matmul(
            rows, projection.unpacked(rows.dtype).mT, routing.offsets, bias
        )
    if projection.order is not None:
        rows = rows.gather(1, projection.order[routing.experts(choices)])
    return _torch_packed.matmul(
        rows, projection.weight, bias, routing.offsets, projection.kind, False
    )


@functools.cache
def packed_class(stock: type) -> type:
    members = {"__module__": __name__, "__qualname__": pickled_name(stock)}
    return type(stock.__name__, (PackedExperts, stock), members)


def __getattr__(qualified_name: str) -> type:
    """Lets pickle find a subclass that this process has not made yet."""
    return packed_class(stock_class_named(qualified_name, __name__))


def hold(layer: Any, packed: Sequence[tuple[PackedWeights, Tensor | None]]) -> None:
    """Gives the layer these weights and their orders, as ROLES lists them."""
    layer.projections = nn.ModuleList([Projection() for _ in ROLES])
    for projection, (weights, order) in zip(layer.projections, packed, strict=True):
        projection.hold(weights, order)
    if not isinstance(layer, PackedExperts):
        # peft refuses to adapt an empty weight, where it would pass over a missing one.
        for key in _STOCK_WEIGHTS:
            delattr(layer, key)
            setattr(layer, key, nn.Parameter(packed[0][0].data.new_empty(0), requires_grad=False))
        stock: type = type(layer)
        change_class(layer, packed_class(stock))


class StackedFloats:
    """How experts that `patch` quantised appear in a state dict: as the stock model has them."""

    def __init__(self, was_frozen: bool) -> None:
        self.was_frozen = was_frozen

    def keys(self) -> list[str]:
        return list(_STOCK_WEIGHTS)

    @staticmethod
    def write(layer: Any) -> Iterator[tuple[str, Tensor]]:
        gate, up, down = (one.unpacked(one.float_type).mT for one in layer.projections)
        for key, b in zip(_STOCK_WEIGHTS, (joined(layer, gate, up), down), strict=True):
            yield key, (b if layer.is_transposed else b.mT).contiguous()

    def read(self, layer: Any, prefix: str, tensors: Any, device: torch.device) -> None:
        olds = [projection.packed() for projection in layer.projections]
        pairs = list(zip(_three_stacks(layer, tensors), olds, strict=True))
        if any(b.shape != old.shape for b, old in pairs):
            raise ValueError(f"the weights of {prefix} are not of the layer's shapes.")
        hold(layer, [(requantized(b, old), None) for b, old in pairs])


def _three_stacks(layer: Any, tensors: Any) -> tuple[Tensor, ...]:
    """As ROLES lists them, and as (experts, K, N)."""
    first, down = (tensors[key].detach() for key in _STOCK_WEIGHTS)
    if not layer.is_transposed:
        first, down = first.mT, down.mT
    return *halves(layer, first), down


def quantize_experts(layer: Any, format: Format) -> None:
    stored = StackedFloats(not layer.down_proj.requires_grad)
    hold(layer, [(quantized(b, format), None) for b in _three_stacks(layer, layer._parameters)])
    layer.stored = stored


def unpack_experts(layer: Any, requires_grad: bool) -> None:
    for key, weight in StackedFloats.write(layer):
        setattr(layer, key, nn.Parameter(weight, requires_grad))
    del layer.projections, layer.stored
    change_class(layer, type(layer).__bases__[1])
