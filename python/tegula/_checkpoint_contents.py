"""Finds the layer that each tensor of a quantised checkpoint belongs to, or refuses it."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import conversion_mapping, core_model_loading

from tegula import _experts
from tegula._checkpoint_activations import QUANTIZATION_KEYS, is_for_activations
from tegula._checkpoint_layers import SeparateExperts, StackedExperts, StoredMatrix, sizes_of
from tegula._checkpoint_layouts import GptOss, Layout
from tegula._packable import depth_axis

# What checkpoints call an expert's gate, up and down projections.
_EXPERT_NAMES = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")


class StoredLayer(NamedTuple):
    name: str  # in the checkpoint
    own_name: str  # in the model
    stored: Any


class Contents:
    """`files` has the open file of each tensor."""

    def __init__(
        self, model: Any, layout: Layout, files: Mapping[str, Any], dtype: torch.dtype
    ) -> None:
        self._model, self._layout, self._files, self._dtype = model, layout, files, dtype
        self._renamings = [
            conversion
            for conversion in conversion_mapping.get_model_conversion_mapping(model)
            if isinstance(conversion, core_model_loading.WeightRenaming)
        ]
        self.layers = list(self._quantized_layers())
        if not self.layers:
            raise ValueError(
                f"the checkpoint is said to be quantised, but has no {layout.marks[0]}."
            )
        # The tensors that are about activations, each with the model's name for its owner.
        self.of_activations = dict(self._other_tensors())

    def _module_for(self, name: str) -> tuple[str, Any]:
        """The model's own name for a checkpoint's layer, and the layer, or None."""
        key, _ = core_model_loading.rename_source_key(f"{name}.weight", self._renamings, [])
        own, base = key.removesuffix(".weight"), f"{self._model.base_model_prefix}."
        for candidate in (own, own.removeprefix(base), base + own):
            try:
                return candidate, self._model.get_submodule(candidate)
            except AttributeError:
                continue
        return own, None

    def _marked_names(self) -> list[str]:
        stack = "(?:gate_up|down)_proj_" if isinstance(self._layout, GptOss) else ""
        mark = re.compile(rf"(.+)\.{stack}(?:{'|'.join(self._layout.marks)})")
        marked = dict.fromkeys(match[1] for name in self._files if (match := mark.fullmatch(name)))
        for name, file in self._files.items():
            layer, kind = name.removesuffix(".weight"), file.get_slice(name).get_dtype()
            if layer != name and layer not in marked and kind.startswith(("F8", "I8", "U8")):
                raise ValueError(
                    f"{name} is of {kind}, but its scales are missing from the checkpoint."
                )
        return list(marked)

    def _matrix(self, name: str, own_name: str, kind: type) -> StoredMatrix:
        suffixes = self._layout.suffixes + QUANTIZATION_KEYS
        keys = [key for key in suffixes if f"{name}.{key}" in self._files]
        try:
            return StoredMatrix(self._layout.of_layer((name, own_name), kind), keys, self._dtype)
        except re.error as error:
            raise ValueError(
                f"the configuration has the bad pattern {error.pattern!r}: {error}."
            ) from error

    def _quantized_layers(self) -> Iterator[StoredLayer]:
        is_stacked = isinstance(self._layout, GptOss)
        unwanted = self._model._keys_to_ignore_on_load_unexpected or ()
        experts: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in self._marked_names():
            own, layer = self._module_for(name)
            if is_stacked and _experts.is_experts(layer):
                yield StoredLayer(name, own, StackedExperts(self._layout, self._dtype))
                continue
            if not is_stacked and depth_axis(layer) is not None:
                yield StoredLayer(name, own, self._matrix(name, own, type(layer)))
                continue
            owner_name = name.rsplit(".", 2)[0]
            own, owner = self._module_for(owner_name)
            if layer is None and _experts.is_experts(owner):
                experts[owner_name, own].append(name)
            elif layer is not None or owner_name.endswith("experts") and owner is not None:
                kind = type(owner if layer is None else layer).__name__
                raise ValueError(
                    f"{name} is quantised, but the model has a {kind} there; Tegula packs linear "
                    "layers, and gated experts that take transformers' backends."
                )
            elif not any(re.search(pattern, name) for pattern in unwanted):
                raise ValueError(
                    f"{name} is quantised, but the model has no such layer, or splits it."
                )
        for (name, own), members in experts.items():
            yield StoredLayer(name, own, self._separate_experts(name, own, members))

    def _separate_experts(self, name: str, own: str, members: Sequence[str]) -> SeparateExperts:
        first = members[0].rsplit(".", 1)[1]
        roles = next((roles for roles in _EXPERT_NAMES if first in roles), None)
        if roles is None:
            raise ValueError(
                f"{members[0]} is not named as an expert's gate, up or down projection is."
            )
        experts = range(sizes_of(self._model.get_submodule(own))[0])
        if odd := {f"{name}.{i}.{role}" for role in roles for i in experts} ^ set(members):
            flaw = "one too many" if min(odd) in members else "missing or not quantised"
            raise ValueError(f"{min(odd)} is {flaw}; {name} has {len(experts)} experts.")
        return SeparateExperts(
            [
                {
                    f"{i}.{role}": self._matrix(
                        f"{name}.{i}.{role}", f"{own}.{i}.{usual}", nn.Linear
                    )
                    for i in experts
                }
                for role, usual in zip(roles, _EXPERT_NAMES[0], strict=True)
            ]
        )

    def _other_tensors(self) -> Iterator[tuple[str, str]]:
        layers = {name: self._model.get_submodule(own) for name, own, _ in self.layers}
        read = {f"{name}.{key}" for name, _, stored in self.layers for key in stored.keys()}  # noqa: SIM118
        loaded = self._model.state_dict().keys()
        for name in (name for name in self._files if name not in read):
            # transformers may move a tensor out of a quantised layer.
            own, _ = core_model_loading.rename_source_key(name, self._renamings, [])
            if own != name and own in loaded:
                continue
            *path, key = name.split(".")
            owners = itertools.accumulate(path, "{}.{}".format)
            if layer_name := next((owner for owner in owners if owner in layers), None):
                self._check_known(name, layer_name, layers[layer_name])
            elif is_for_activations(key, self._layout):
                own, owner = self._module_for(".".join(path))
                if owner is not None and not hasattr(owner, key):
                    yield name, own

    def _check_known(self, name: str, layer_name: str, layer: nn.Module) -> None:
        key = name.removeprefix(f"{layer_name}.")
        # Some writers give every expert a bias of zeros.
        is_idle = key.endswith(".bias") and not bool(self._files[name].get_tensor(name).any())
        if not (is_idle or key == "bias" or key in layer._parameters):
            raise ValueError(f"{name} is part of a quantised layer, but Tegula cannot apply it.")
