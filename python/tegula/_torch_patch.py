"""Gives a model's layers Tegula's classes, and their own again."""

from types import MethodType
from typing import Any, Literal, TypeVar

import torch

from tegula._torch_layers import Linear, Patched

Model = TypeVar("Model", bound=torch.nn.Module)


def patch(model: Model, *, precision: Literal["tf32", "tf32x3"] | None = None) -> Model:
    """Lets Tegula run the model's linear layers where it is expected to be faster.

    Those are `torch.nn.Linear`, and the `Conv1D` of transformers' GPT-2. In transformers' gated
    MLPs, the gate and up projections also become one kernel. The layers stay the same objects, so
    their parameters, ties, hooks and state dict stay too. Subclasses are left alone, since they may
    compute something else. Returns the model, which is changed in place.

    Args:
        precision: lets the float32 products that Tegula runs use the tensor cores. "tf32x3" is
            about as exact as float32, and "tf32" keeps 10 bits of each input.
    """
    check_model(model)
    if precision not in (None, "tf32", "tf32x3"):
        raise ValueError(f'precision is {precision!r}; it must be "tf32", "tf32x3" or None.')
    for layer in model.modules():
        if replacement := _replacement_for(type(layer)):
            _change_class(layer, replacement)
        if isinstance(layer, Patched):
            _forget_settings(layer)
            if precision is not None:
                layer._tegula_precision = precision
    return model


def unpatch(model: Model) -> Model:
    """Gives every layer back to PyTorch, in place, and returns the model."""
    check_model(model)
    for layer in model.modules():
        if isinstance(layer, Patched):
            _forget_settings(layer)
            if type(layer).__module__.startswith("tegula.") and len(type(layer).__bases__) == 2:
                _change_class(layer, type(layer).__bases__[1])
            else:
                layer._tegula_is_on = False
    return model


def check_model(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module.")


def _replacement_for(stock: type) -> type | None:
    if stock is torch.nn.Linear:
        return Linear
    if not stock.__module__.startswith("transformers."):
        return None
    from tegula._transformers import replacement_for

    return replacement_for(stock)


def _change_class(layer: torch.nn.Module, new: Any) -> None:
    old_forward = type(layer).forward
    layer.__class__ = new
    # A wrapper such as accelerate's keeps the bound method that it calls on the layer.
    for name, value in vars(layer).items():
        if isinstance(value, MethodType) and value.__func__ is old_forward:
            owner: torch.nn.Module = value.__self__
            vars(layer)[name] = MethodType(type(owner).forward, owner)


def _forget_settings(layer: Patched) -> None:
    vars(layer).pop("_tegula_precision", None)
    vars(layer).pop("_tegula_is_on", None)
