"""What a quantised checkpoint says of activations, beside its layers' weights."""

from typing import Any

import torch
from torch import Tensor, nn

from tegula._checkpoint_layouts import Awq, Layout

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
    """Has the model saved as a stock one. Its weights are floats by now.

    Adapters were trained on scaled activations, so only a state dict has the scales folded away.
    """
    for owner in model.modules():
        for key in vars(owner).pop(_KEPT, ()):
            delattr(owner, key)
        if _scaled_activations(owner) and _fold not in owner._state_dict_hooks.values():
            owner.register_state_dict_post_hook(_fold)
            owner.register_load_state_dict_pre_hook(_take_folded)


def _scaled_activations(mlp: nn.Module) -> list[tuple[str, ScaledActivation]]:
    return [(name, act) for name, act in mlp.named_children() if isinstance(act, ScaledActivation)]


def _fold(mlp: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name, act in _scaled_activations(mlp):
        # With an adapter, the weight has another name.
        if (weight := state.get(key := f"{prefix}{act.next_layer}.weight")) is not None:
            state[key] = (weight / state.pop(f"{prefix}{name}.scales")).to(weight.dtype)


def _take_folded(mlp: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, act in _scaled_activations(mlp):
        if f"{prefix}{act.next_layer}.weight" in state:
            state.setdefault(f"{prefix}{name}.scales", torch.ones_like(act.scales))
