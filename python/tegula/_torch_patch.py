"""Gives a model's layers Tegula's classes, and their own again."""

import sys
from typing import Any, Literal, TypeVar

import torch

from tegula import _fused_loss
from tegula._model_weights import quantize_model, unpack_model
from tegula._packed_layers import compile_unpacking
from tegula._torch_layers import Linear, Patched, change_class
from tegula._torch_speed import short_input_size
from tegula._weights import Format

Model = TypeVar("Model", bound=torch.nn.Module)


def patch(
    model: Model,
    *,
    precision: Literal["tf32", "tf32x3"] | None = None,
    weights: Format | None = None,
    fuse_loss: bool = False,
) -> Model:
    """Lets Tegula run the model's linear layers where it is expected to be faster.

    Those are `torch.nn.Linear`, and the `Conv1D` of transformers' GPT-2. In transformers' gated
    MLPs, the gate and up projections also become one kernel, and expert layers get Tegula's
    backend. The layers stay the same objects, so their parameters, ties, hooks and state dict stay
    too. Subclasses are left alone, since they may compute something else. Returns the model, which
    is changed in place.

    Args:
        precision: lets the float32 products that Tegula runs use the tensor cores. "tf32x3" is
            about as exact as float32, and "tf32" keeps 10 bits of each input.
        weights: quantises those layers to this format, and freezes them. Heads, adapters and
            weights that layers share stay as they are.
        fuse_loss: has a causal language model use `linear_cross_entropy` when it is given
            `labels=`, except in `eval()` without gradients. Its output's `logits` are then None.
    """
    check_model(model)
    if precision not in (None, "tf32", "tf32x3"):
        raise ValueError(f'precision is {precision!r}; it must be "tf32", "tf32x3" or None.')
    with_loss = list(filter(_fused_loss.takes_fusing, model.modules())) if fuse_loss else []
    if fuse_loss and not with_loss:
        raise ValueError(
            "fuse_loss needs a model of transformers whose forward calls its lm_head and its "
            "loss_function, and has not been replaced."
        )
    if weights is not None:
        quantize_model(model, expert_layers(model), weights)
    compile_unpacking(model)
    for layer in model.modules():
        (_fused_loss.fuse if layer in with_loss else _fused_loss.unfuse)(layer)
    if experts := expert_layers(model):
        from tegula._experts import select_backend

        select_backend(experts)
    for layer in model.modules():
        if replacement := _replacement_for(type(layer)):
            change_class(layer, replacement)
        if isinstance(layer, Patched):
            _forget_settings(layer)
            if precision is not None:
                layer._tegula_precision = precision
            elif sides := layer._tegula_sides():
                layer._tegula_short_size = short_input_size(*sides)
    return model


def unpatch(model: Model) -> Model:
    """Gives every layer back to PyTorch, in place, and returns the model.

    Packed weights become floats again, with the values that they stood for.
    """
    check_model(model)
    unpack_model(model, expert_layers(model))
    for layer in expert_layers(model):
        from tegula._experts import restore_backend

        restore_backend(layer)
    for layer in model.modules():
        _fused_loss.unfuse(layer)
        if isinstance(layer, Patched):
            _forget_settings(layer)
            if type(layer).__module__.startswith("tegula.") and len(type(layer).__bases__) == 2:
                change_class(layer, type(layer).__bases__[1])
            else:
                layer._tegula_is_on = False
    return model


def check_model(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module.")


def expert_layers(model: torch.nn.Module) -> list[Any]:
    if "transformers.integrations.moe" not in sys.modules:
        return []
    from tegula._experts import is_experts

    return [layer for layer in model.modules() if is_experts(layer)]


def _replacement_for(stock: type) -> type | None:
    if stock is torch.nn.Linear:
        return Linear
    if not stock.__module__.startswith("transformers."):
        return None
    from tegula._transformers import replacement_for

    return replacement_for(stock)


def _forget_settings(layer: Patched) -> None:
    for name in ("_tegula_precision", "_tegula_is_on", "_tegula_short_size"):
        vars(layer).pop(name, None)
