"""Turns a product's bias, activation, gate and epilogue function into the steps of one epilogue."""

from collections.abc import Callable, Sequence
from typing import Any

from tegula import _native
from tegula._native import term
from tegula.epilogue import _REDUCTIONS, Expression

Step = tuple[int, Any]

_ARRAY, _SAVE = term("matrix"), term("save")
_OUTPUTS = {_SAVE, *_REDUCTIONS}
_THEN: Step = term("then"), None
_ACC: Step = term("acc"), None
_GATE_ACC: Step = term("gate_acc"), None
_ADD: Step = term("add"), None
_MULTIPLY: Step = term("multiply"), None
_ACTIVATIONS = {name: term(name) for name in ("relu", "gelu", "gelu_tanh", "silu")}


class Steps:
    """Builds them in postfix order, and adds the arrays that they save to `written`."""

    def __init__(
        self, view: Callable[[str, Any], _native.Array], is_grouped: bool, written: list[Any]
    ) -> None:
        self._view = view
        self._is_grouped = is_grouped
        self._written = written
        self._terms: dict[int, _native.Array] = {}

    def plain(self, bias: Any, activation: str | None) -> list[Step]:
        return self._of_sum(_ACC, bias, None, activation)

    def gated(
        self,
        gate_bias: Any,
        save_gate: Any,
        activation: str | None,
        bias: Any,
        save_up: Any,
        combine: Callable[[Any, Any], Any] | None,
    ) -> list[Step]:
        if combine is not None:
            of_gate = self._of_sum(_GATE_ACC, gate_bias, save_gate, None)
            of_up = self._of_sum(_ACC, bias, save_up, None)
            steps = self.traced(of_gate, combine, [Expression(tuple(of_up))])
            for own in of_gate, of_up:
                # A sum is saved even if `combine` does not use it.
                if own[-1][0] == _SAVE and all(step is not own[-1] for step in steps):
                    steps = [*own, *steps, _THEN]
            return steps
        of_gate = self._of_sum(_GATE_ACC, gate_bias, save_gate, activation)
        return [*of_gate, *self._of_sum(_ACC, bias, save_up, None), _MULTIPLY]

    def traced(
        self, before: list[Step], epilogue: Callable[..., Any], arguments: Sequence[Any]
    ) -> list[Step]:
        """Those of the function, which is given the value of the ones before."""
        if not callable(epilogue) or not isinstance(arguments, tuple | list):
            raise TypeError("epilogue must be a function, and epilogue_args a tuple.")
        returned = epilogue(Expression(tuple(before or [_ACC])), *arguments)
        results = returned if isinstance(returned, tuple) and returned else (returned,)
        steps: list[Step] = []
        stored: set[int] = set()
        for result in results:
            if not isinstance(result, Expression):
                raise TypeError(
                    f"epilogue returned a {type(result).__name__}; it must return an "
                    "expression of its first argument."
                )
            for step in result._steps:
                # A value that is used twice is stored once. Such a step only gives its operand.
                if id(step) not in stored:
                    steps.append(self._with_view(step))
                if step[0] in _OUTPUTS:
                    stored.add(id(step))
        return steps + [_THEN] * (len(results) - 1)

    def _with_view(self, step: Step) -> Step:
        operation, payload = step
        if isinstance(payload, _native.Array):
            return step
        if operation in _OUTPUTS:
            return self._output(operation, payload)
        if operation != _ARRAY:
            return step
        # The uses of one view are one term, which the kernel reads once.
        if id(payload) not in self._terms:
            self._terms[id(payload)] = self._view("a term of the epilogue", payload)
        return _ARRAY, self._terms[id(payload)]

    def _output(self, operation: int, array: Any) -> Step:
        self._written.append(array)
        return operation, self._view("a saved array", array)

    def _of_sum(self, start: Step, bias: Any, saved: Any, activation: str | None) -> list[Step]:
        steps = [start]
        if bias is not None:
            # In a grouped product, a matrix has a row for each group.
            if self._is_grouped and getattr(bias, "ndim", 0) == 2:
                bias = bias[:, None, :]
            steps += (_ARRAY, self._view("bias", bias)), _ADD
        if saved is not None:
            steps.append(self._output(_SAVE, saved))
        if activation is not None:
            if not isinstance(activation, str) or activation not in _ACTIVATIONS:
                choices = ", ".join(_ACTIVATIONS)
                raise ValueError(f"activation is {activation!r}; it must be {choices} or None.")
            steps.append((_ACTIVATIONS[activation], None))
        return steps
