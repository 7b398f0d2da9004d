"""A checkpoint's quantised layer that must hold floats, since the model reads its weight.

The configuration says that the layer is quantised, so its state dict keeps that layout.
"""

from typing import Any

import torch
from torch import Tensor, nn

from tegula._packed_layers import PackedLinear, Projection, take_tensors, unpack_linear

_ORIGIN = "_tegula_origin"


class _Origin:
    """The packed weights that the floats stand for, on the CPU."""

    def __init__(self, layer: PackedLinear) -> None:
        self.stored, self.is_transposed = layer.stored, not issubclass(layer.stock_class, nn.Linear)
        self.projection = Projection()
        self.projection.hold(layer.packed(), layer.order)
        self.projection.cpu()
        self.hooks = (
            layer.register_state_dict_post_hook(_write),
            layer.register_load_state_dict_pre_hook(_read),
        )

    def written(self) -> dict[str, Tensor]:
        return self.stored.write(self.projection.packed(), self.projection.order)

    def floats(self) -> Tensor:
        weight = self.projection.unpacked(self.projection.float_type)
        return weight.mT if self.is_transposed else weight


def hold_floats(layer: Any) -> None:
    vars(layer)[_ORIGIN] = _Origin(layer)
    unpack_linear(layer, requires_grad=False)


def release(layer: Any, requires_grad: bool) -> bool:
    """Makes such a layer a plain one. Returns whether it was one."""
    if origin := vars(layer).pop(_ORIGIN, None):
        for hook in origin.hooks:
            hook.remove()
        layer.weight.requires_grad_(requires_grad)
    return origin is not None


def _write(layer: Any, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    origin = vars(layer)[_ORIGIN]
    weight, floats = state.pop(f"{prefix}weight").cpu(), origin.floats()
    # The model may have been cast since.
    casts = (floats.to(dtype) for dtype in (torch.float32, torch.float16, torch.bfloat16))
    if not any(weight.equal(cast.to(weight.dtype)) for cast in casts):
        raise ValueError(
            f"{prefix}weight has changed, so the checkpoint's layout cannot hold it. "
            "Call tegula.torch.unpatch on the model, which is then saved as floats."
        )
    state.update({prefix + key: tensor for key, tensor in origin.written().items()})


def _read(layer: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    origin = vars(layer)[_ORIGIN]
    tensors, rest = take_tensors(state, prefix, origin.stored.keys(), origin.written, [])
    if tensors:
        for taken in state.keys() - rest.keys():
            del state[taken]
        name = prefix.removesuffix(".")
        origin.projection.hold(*origin.stored.read(name, tensors, origin.projection.packed()))
        state[f"{prefix}weight"] = origin.floats().to(layer.weight)
