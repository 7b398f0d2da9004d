"""What a quantised checkpoint says of activations, beside its layers' weights."""

from typing import Any

import torch
from torch import Tensor, nn

from tegula._checkpoint_layouts import Awq, Layout
from tegula._packable import depth_axis

# With these, others quantise activations or the cache of attention. Tegula only saves them again.
QUANTIZATION_KEYS = tuple(
    f"{owner}_{part}"
    for owner in ("input", "output", "activation", "q", "k", "v", "kv", "prob")
    for part in ("scale", "zero_point", "global_scale")
)
_KEPT = "_tegula_kept_buffers"


def is_for_activations(key: str, layout: Layout) -> bool:
    return key in QUANTIZATION_KEYS or (key == "scales" and isinstance(layout, Awq))


class ScaledActivation(nn.Module):  # type: ignore[misc, unused-ignore]
    """AWQ multiplies a layer's weights by scales. In an MLP with no gate, this divides by them."""

    scales: Tensor

    def __init__(self, act: nn.Module, scales: Tensor, next_layer: str) -> None:
        super().__init__()
        self.act, self.next_layer = act, next_layer
        self.register_buffer("scales", scales)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.act(x)
        return (y / self.scales).to(y.dtype)


def attach(model: nn.Module, owner_name: str, name: str, tensor: Tensor) -> None:
    """`name` is the checkpoint's for the tensor, and `owner_name` the model's for its module."""
    owner, key = model.get_submodule(owner_name), name.rpartition(".")[2]
    if key in QUANTIZATION_KEYS:
        owner.register_buffer(key, tensor.to(next(owner.parameters(), tensor).device))
        vars(owner).setdefault(_KEPT, []).append(key)
        return
    mlp_name, _, act_name = owner_name.rpartition(".")
    mlp = model.get_submodule(mlp_name)
    layers = [item for item in mlp.named_children() if isinstance(item[1], nn.Linear)]
    if len(layers) != 2 or list(owner.parameters()):
        raise ValueError(f"{name} does not scale the activation of an MLP of two linear layers.")
    last_name, last = layers[1]
    if tensor.shape != (last.in_features,):
        raise ValueError(f"{name} is {tuple(tensor.shape)}; it must be {(last.in_features,)}.")
    if not bool((tensor.isfinite() & (tensor != 0)).all()):
        raise ValueError(f"{name} has a value that is 0 or not finite, and cannot divide.")
    setattr(mlp, act_name, ScaledActivation(owner, tensor.to(last.weight.device), last_name))


def detach(model: nn.Module) -> None:
    """Leaves the stock model's own modules and tensors. Its weights are floats by now."""
    for owner in list(model.modules()):
        for key in vars(owner).pop(_KEPT, ()):
            delattr(owner, key)
        for name, child in owner.named_children():
            if isinstance(child, ScaledActivation):
                _divide_inputs(owner.get_submodule(child.next_layer), child.scales)
                setattr(owner, name, child.act)


@torch.no_grad()  # type: ignore[misc, unused-ignore]
def _divide_inputs(layer: Any, scales: Tensor) -> None:
    # The first half of an adapter has the same inputs.
    for name, part in layer.named_modules():
        if depth_axis(part) == 1 and "lora_B" not in name:
            part.weight.copy_(part.weight / scales)
