"""Finds out whether a `forward` is a gated MLP, by running it on symbols.

transformers has some two hundred such classes, under many names for their parts, and among them
others that differ by a clamp or a factor. So neither a list nor the names can be trusted.
"""

import dis
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

_NAMES_OF_FUNCTIONS = {"chunk", "torch", "nn", "functional", "F", "silu"}


@dataclass(frozen=True)
class GatedForm:
    """`tail(activation(gate(x)) * up(x))`, by the names of the module's attributes."""

    gate: str
    up: str  # the same as `gate` where one layer gives both halves
    activation: str | None  # None stands for a call of F.silu
    tail: tuple[str, ...]  # applied in this order: the down projection, and any norm or dropout
    is_gate_second: bool = False  # of the halves


@dataclass(eq=False)
class _Symbol:
    """The result of an operation, which is an attribute's name or else is in angle brackets."""

    log: list["_Symbol"]
    operation: str
    operands: tuple["_Symbol", ...] = ()

    def then(self, operation: str, *others: "_Symbol") -> "_Symbol":
        self.log.append(_Symbol(self.log, operation, (self, *others)))
        return self.log[-1]

    def __mul__(self, other: object) -> "_Symbol":
        if not isinstance(other, _Symbol):
            return NotImplemented
        return self.then("<times>", other)

    def chunk(self, chunks: int, dim: int) -> tuple["_Symbol", "_Symbol"]:
        if (chunks, dim) != (2, -1):
            raise TypeError("these are not the halves of the columns")
        return self.then("<first half>"), self.then("<second half>")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        return args[0].then("<silu>") if function is torch.nn.functional.silu else NotImplemented


class _Module:
    """Stands for `self`. Every attribute is a layer of one argument, and none can be set."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Callable[[_Symbol], _Symbol]:
        return lambda x, /: x.then(name)


def gated_form(forward: Callable[..., Any]) -> GatedForm | None:
    """None unless `forward` does exactly that, whatever the module's state."""
    code = forward.__code__
    jumps = {*dis.hasjrel, *dis.hasjabs}
    if len(inspect.signature(forward).parameters) != 2 or any(
        instruction.opcode in jumps for instruction in dis.get_instructions(code)
    ):
        return None
    x = _Symbol([], "<input>")
    try:
        result = forward(_Module(), x)
    except Exception:  # it did something that a gated MLP does not
        return None
    if not isinstance(result, _Symbol):
        return None

    tail: list[str] = []
    while _is_layer(result):
        tail.insert(0, result.operation)
        result = result.operands[0]
    if result.operation != "<times>":
        return None
    left, right = result.operands
    form = _match(x, left, right, tuple(tail)) or _match(x, right, left, tuple(tail))
    if form is None:
        return None
    # Anything else that it does might have an effect.
    operations = len(tail) + (5 if form.gate == form.up else 4)
    names = {form.gate, form.up, form.activation, *tail} | _NAMES_OF_FUNCTIONS
    return form if len(x.log) == operations and names.issuperset(code.co_names) else None


def _is_layer(symbol: _Symbol) -> bool:
    return symbol.operation.isidentifier()


def _match(x: _Symbol, activated: _Symbol, up: _Symbol, tail: tuple[str, ...]) -> GatedForm | None:
    if not (_is_layer(activated) or activated.operation == "<silu>"):
        return None
    (gate,) = activated.operands
    is_gate_second = gate.operation == "<second half>"
    if {gate.operation, up.operation} == {"<first half>", "<second half>"}:
        (gate,), (up,) = gate.operands, up.operands
        if gate is not up:
            return None
    elif gate.operation == up.operation:
        return None
    if not all(_is_layer(layer) and layer.operands == (x,) for layer in (gate, up)):
        return None
    activation = activated.operation if _is_layer(activated) else None
    return GatedForm(gate.operation, up.operation, activation, tail, is_gate_second)
