"""Has a language model of transformers compute its head and its loss as one.

The model's own `forward` runs, on a stand-in whose head puts off its product. If the next to touch
the logits is the stock loss, the two are fused. Anything else gets real logits.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from tegula._gated_mlp import is_hooked
from tegula._torch_autocast import autocast_type
from tegula._torch_layers import Linear
from tegula._torch_loss import loss_of
from tegula._torch_rule import PLAIN_CLASSES, TYPES, takes

# A model keeps it, as False, while a wrapper such as accelerate's holds on to the fused forward.
_IS_FUSED = "_tegula_is_fused"


def _real(value: Any) -> Any:
    return value.computed() if type(value) is _PutOff else value


def _on_logits(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_real, operands))


class _PutOff:
    """The logits of `x`, which are computed only if something asks for them."""

    def __init__(self, head: nn.Module, x: Tensor) -> None:
        self.head, self.x = head, x
        self.logits: Tensor | None = None
        self.is_fused = self.is_widened = False

    def computed(self) -> Any:
        if self.logits is None:
            logits = self.head(self.x)
            self.logits = logits.float() if self.is_widened else logits
        return self.logits

    def float(self) -> Any:
        """The loss would do it anyway, so this too is put off."""
        if self.logits is not None:
            return self.logits.float()
        self.is_widened = True
        return self

    def contiguous(self) -> Any:
        return self if self.logits is None else self.logits.contiguous()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.computed(), name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        arguments, keywords = _pytree.tree_map(_real, (arguments, keywords or {}))
        return function(*arguments, **keywords)

    __add__ = __radd__ = _on_logits(operator.add)
    __mul__ = __rmul__ = _on_logits(operator.mul)
    __sub__, __truediv__ = _on_logits(operator.sub), _on_logits(operator.truediv)
    __getitem__, __setitem__ = _on_logits(operator.getitem), _on_logits(operator.setitem)


class _Head:
    def __init__(self, head: nn.Module) -> None:
        self._head = head

    def __getattr__(self, name: str) -> Any:
        return getattr(self._head, name)

    def __call__(self, x: Tensor) -> Any:
        weight: Any = self._head.weight
        fits = (
            type(x) in PLAIN_CLASSES
            and type(weight) in PLAIN_CLASSES
            and takes(x, weight)
            and autocast_type(x) is autocast_type(weight) in TYPES
        )
        return _PutOff(self._head, x) if fits else self._head(x)


class _StandIn:
    def __init__(self, model: Any) -> None:
        # PyTorch 2.11 cannot compile vars(self).update.
        object.__setattr__(self, "_model", model)
        object.__setattr__(self, "lm_head", _Head(model.lm_head))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    def loss_function(self, logits: Any, labels: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(logits) is not _PutOff or logits.logits is not None or len(arguments) > 1:
            return self._model.loss_function(_real(logits), labels, *arguments, **keywords)
        logits.is_fused = True
        return _causal_loss(logits.x, logits.head.weight, labels, **keywords)


def _causal_loss(
    x: Tensor,
    weight: Any,
    labels: Tensor,
    num_items_in_batch: Any = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **_: Any,
) -> Tensor:
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    loss = loss_of(
        x.flatten(0, -2),
        weight,
        shift_labels.flatten().to(x.device),
        ignore_index,
        "mean" if num_items_in_batch is None else "sum",
        waits=False,
    )
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def objection(model: Any) -> str | None:
    """Why the model's loss is not fused at present."""
    from transformers.loss.loss_utils import ForCausalLMLoss

    head = model.lm_head
    if model.loss_function is not ForCausalLMLoss:
        return "its loss is not the stock one"
    if type(head) not in (nn.Linear, Linear) or head.bias is not None:
        return "its head is not a plain linear layer without a bias"
    return "its head has a hook" if is_hooked(head) else None


def _forward(model: Any, *arguments: Any, **keywords: Any) -> Any:
    stock = type(model).forward
    # An evaluation's metrics need the logits, and would take the next output for them.
    trains = model.training or torch.is_grad_enabled()
    if keywords.get("labels") is None or not (trains and is_fused(model)) or objection(model):
        return stock(model, *arguments, **keywords)
    outputs = stock(_StandIn(model), *arguments, **keywords)

    def settled(value: Any) -> Any:
        return None if type(value) is _PutOff and value.is_fused else _real(value)

    if isinstance(outputs, tuple):
        return tuple([settled(value) for value in outputs])
    return type(outputs)(**{name: settled(value) for name, value in outputs.items()})


class _Forward:
    """A bound method that can be pickled. accelerate binds `__func__` anew, so that copies work."""

    __name__, __code__ = "forward", _forward.__code__  # which torch.export reads

    def __init__(self, model: nn.Module) -> None:
        self.__self__ = model

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return _forward(self.__self__, *arguments, **keywords)

    @property
    def __func__(self) -> Callable[..., Any]:
        def forward(*arguments: Any, **keywords: Any) -> Any:
            return _forward(*arguments, **keywords)

        # The trainer and `generate` read it.
        vars(forward)["__signature__"] = inspect.signature(type(self.__self__).forward)
        return forward

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(MethodType(self.__func__, self.__self__))


def is_fused(model: nn.Module) -> bool:
    return bool(vars(model).get(_IS_FUSED))


def _is_outermost(model: nn.Module) -> bool:
    return type(vars(model).get("forward")) is _Forward


def takes_fusing(layer: nn.Module) -> bool:
    """Whether its own `forward` calls a head and transformers' loss."""
    names = getattr(getattr(inspect.unwrap(type(layer).forward), "__code__", None), "co_names", ())
    return (
        {"lm_head", "loss_function"} <= set(names)
        and "super" not in names
        and ("forward" not in vars(layer) or _IS_FUSED in vars(layer))
    )


def fuse(model: Any) -> None:
    if "forward" not in vars(model) or _is_outermost(model):
        model.forward = _Forward(model)
    setattr(model, _IS_FUSED, True)
    model._replicate_for_data_parallel = functools.partial(_replica, model)


def _replica(model: Any) -> Any:
    """A copy of the attributes would run the original."""
    replica = type(model)._replicate_for_data_parallel(model)
    fuse(replica)
    return replica


def unfuse(model: nn.Module) -> None:
    if is_fused(model):
        setattr(model, _IS_FUSED, False)
        del model._replicate_for_data_parallel
    if _is_outermost(model):
        del vars(model)["forward"], vars(model)[_IS_FUSED]
