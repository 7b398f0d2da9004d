"""Which of a model's layers can hold packed weights."""

import collections
import dis
import functools
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from torch import nn

from tegula._torch_layers import Linear

# Those of transformers' classes that are plain linear layers, with the axis of their inputs.
_DEPTH_AXES = {"Conv1D": 0, "FalconLinear": 1}
# peft's names for what it trains.
_ADAPTER_MARKS = "lora_", "modules_to_save", "original_module"
_ATTRIBUTE_LOADS = "LOAD_ATTR", "LOAD_METHOD"


def depth_axis(layer: Any) -> int | None:
    kind = type(layer)
    if kind in (nn.Linear, Linear):
        return 1
    is_known = kind.__module__.startswith(("transformers.", "tegula."))
    return _DEPTH_AXES.get(kind.__name__) if is_known else None


def _attribute_chains(method: Any) -> Iterator[tuple[str, ...]]:
    """Such as ("mlp", "down", "weight") for `x.mlp.down.weight`."""
    every = dis.get_instructions(inspect.unwrap(method))
    steps = (step for step in every if step.opname != "EXTENDED_ARG")
    for is_chain, run in itertools.groupby(steps, lambda step: step.opname in _ATTRIBUTE_LOADS):
        if is_chain:
            yield tuple(step.argval for step in run)


@functools.cache
def _layers_read_by(kind: type) -> frozenset[tuple[str, ...]]:
    """The names before each `.weight` in such a module's forward methods, and those they call."""
    methods = [
        (name, [*_attribute_chains(method)])
        for base in kind.__mro__
        if base.__module__.startswith("transformers.models.")
        for name, method in vars(base).items()
        if inspect.isfunction(method)
    ]
    called = {chain[0] for name, chains in methods if "forward" in name for chain in chains}
    return frozenset(
        chain[: chain.index("weight")]
        for name, chains in methods
        if "forward" in name or name in called
        for chain in chains
        if "weight" in chain[1:]
    )


def is_read_by_owner(model: nn.Module, name: str) -> bool:
    """Whether a module that holds the layer uses its weight itself, and so needs floats."""
    path = name.split(".")
    for depth in range(len(path)):
        owner: Any = model.get_submodule(".".join(path[:depth]))
        below = tuple(path[depth:])
        if len(below) == 1 and isinstance(owner, nn.TransformerEncoderLayer):
            return True
        # Far below the owner, one name alone may be that of many other layers.
        for chain in _layers_read_by(type(owner)):  # type: ignore[arg-type, unused-ignore]
            if chain[-len(below) :] == below or (len(chain) > 1 and below[-len(chain) :] == chain):
                return True
    return False


def _heads(model: Any) -> Iterator[nn.Module]:
    """All that lies outside the body of a model of transformers."""
    for owner in model.modules():
        prefix = getattr(type(owner), "base_model_prefix", None)
        if prefix in owner._modules:
            for name, child in owner.named_children():
                yield from () if name == prefix else child.modules()
        if prefix is not None and (head := owner.get_output_embeddings()) is not None:
            yield from head.modules()


def is_of_adapter(name: str) -> bool:
    return any(mark in name for mark in _ADAPTER_MARKS)


def adapted_layers(model: nn.Module) -> list[Any]:
    """Those that peft has wrapped."""
    return [layer for name, layer in model.named_modules() if name.endswith("base_layer")]


def has_adapters(model: nn.Module) -> bool:
    return any(type(layer).__module__.startswith("peft.") for layer in model.modules())


def layers_to_quantize(model: nn.Module) -> list[Any]:
    owners = collections.Counter(
        id(weight) for layer in model.modules() for weight in layer.parameters(recurse=False)
    )
    heads = set(_heads(model))
    layers: Any = model.named_modules()
    return [
        layer
        for name, layer in layers
        if depth_axis(layer) is not None
        and layer not in heads
        and type(layer.weight) is nn.Parameter
        and owners[id(layer.weight)] == 1
        and layer.weight.is_floating_point()
        and not is_of_adapter(name)
        and not is_read_by_owner(model, name)
    ]
