"""An expert layer of transformers that holds packed weights."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tegula import _torch_offered, _torch_packed
from tegula._experts import fused_gate, halves, is_well_formed, joined, three_biases
from tegula._packed_layers import (
    Projection,
    adopt,
    hidden_parameters,
    quantized,
    requantized,
    take_tensors,
)
from tegula._torch_autocast import autocast
from tegula._torch_layers import change_class, pickled_name, stock_class_named
from tegula._torch_routing import Routing, combine, dispatch, route
from tegula._torch_rule import is_transformed
from tegula._weights import Format, PackedWeights

ROLES = "gate", "up", "down"
_STOCK_WEIGHTS = "gate_up_proj", "down_proj"


class PackedExperts:
    """The first base of a layer whose `projections` are packed. The second is the stock class."""

    def forward(self: Any, x: Tensor, choices: Tensor, weights: Tensor) -> Tensor:
        if not is_well_formed(x, choices, weights):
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
        if fused is not None and kind is not None and rows.dtype in _torch_packed.TYPES:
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
        tensors, rest = take_tensors(
            state, prefix, self.stored.keys(), lambda: dict(self.stored.write(self)), missing
        )
        if tensors:
            adopt(self, tensors, metadata)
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
    if rows.dtype not in _torch_packed.TYPES:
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
