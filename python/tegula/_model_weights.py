"""Packs the weights of a whole model, and makes them floats again."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from tegula import _checkpoint_activations, _checkpoint_floats
from tegula._packable import (
    adapted_layers,
    depth_axis,
    has_adapters,
    is_of_adapter,
    layers_to_quantize,
)
from tegula._packed_layers import (
    AsFloats,
    PackedLinear,
    Projection,
    pack_linear,
    quantized,
    unpack_linear,
)
from tegula._weights import Format, format_number


def _is_packed(layer: nn.Module) -> bool:
    return any(isinstance(part, Projection) for part in layer.modules())


def quantize_model(model: nn.Module, experts: Sequence[Any], format: Format) -> None:
    format_number(format)
    layers, adapted = layers_to_quantize(model), adapted_layers(model)
    # An adapter of experts is added to their weights, which must so be floats.
    experts = [layer for layer in experts if not _is_packed(layer) and layer not in adapted]
    if not (layers or experts or _is_packed(model)):
        raise ValueError(
            "the model has no layer that patch can quantise; report(model) lists them."
        )
    # Nothing changes unless all of it can.
    changed = {id(layer.weight) for layer in layers} | {
        id(weight) for layer in experts for weight in layer.parameters()
    }
    for name, weight in model.named_parameters():
        if id(weight) in changed and (weight.is_meta or not bool(weight.isfinite().all())):
            flaw = "has no values" if weight.is_meta else "is not finite"
            raise ValueError(f"{name} {flaw}, so it cannot be quantised.")
    for layer in layers:
        axis, weight = depth_axis(layer) or 0, layer.weight.detach()
        packed = quantized(weight.t() if axis == 1 else weight, format)
        pack_linear(layer, packed, None, AsFloats(axis, not layer.weight.requires_grad))
    for layer in experts:
        from tegula._packed_experts import quantize_experts

        quantize_experts(layer, format)


def unpack_model(model: nn.Module, experts: Sequence[Any]) -> None:
    # peft freezes the other weights, and may widen them. Neither leaves a trace on packed ones.
    trains = not has_adapters(model)
    if not trains:
        _follow_the_floats(model)
    is_of_checkpoint = False
    for layer in model.modules():
        is_of_checkpoint |= _checkpoint_floats.release(layer, trains)
    linears = [layer for layer in model.modules() if isinstance(layer, PackedLinear)]
    for layer in (*linears, *filter(_is_packed, experts)):
        was_frozen = getattr(layer.stored, "was_frozen", None)
        is_of_checkpoint |= was_frozen is None
        if isinstance(layer, PackedLinear):
            unpack_linear(layer, trains and not was_frozen)
        else:
            from tegula._packed_experts import unpack_experts

            unpack_experts(layer, trains and not was_frozen)
    _tell_adapters_the_layout(model)
    if is_of_checkpoint:
        _forget_checkpoint(model)


def _tell_adapters_the_layout(model: nn.Module) -> None:
    """peft takes a packed Conv1D for a Linear, and would merge an adapter into it transposed."""
    owners: Any = model.modules()
    for owner in owners:
        if hasattr(owner, "fan_in_fan_out") and depth_axis(owner._modules.get("base_layer")) == 0:
            owner.fan_in_fan_out = True


def _follow_the_floats(model: nn.Module) -> None:
    types = {
        weight.dtype
        for name, weight in model.named_parameters()
        if weight.is_floating_point() and not is_of_adapter(name)
    }
    for layer in model.modules() if len(types) == 1 else ():
        if isinstance(layer, Projection):
            (layer.float_type,) = types


def _forget_checkpoint(model: nn.Module) -> None:
    """What is saved from now on is floats."""
    _checkpoint_activations.detach(model)
    # A mere layer shares its configuration with others, which may still be packed.
    owners: Any = model.modules()
    for owner in owners:
        if hasattr(type(owner), "base_model_prefix"):
            vars(owner.config).pop("quantization_config", None)
