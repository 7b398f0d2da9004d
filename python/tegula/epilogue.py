"""What a product does to each element before it stores it, in the product's own kernel.

    from tegula.epilogue import gelu

    tegula.matmul(a, b, epilogue=lambda acc: gelu(acc + bias) * 0.5 + residual)

The function is called once for a product, not for each element, and `acc` is an `Expression`.
Expressions combine with each other, with numbers and with arrays that broadcast to the result, by
`+`, `-`, `*`, `/` and the functions here. Other numbers or arrays need no new kernel.

Of a tuple that the function returns, the last is the result. The others count for what they store.
"""

import numbers
from typing import Any, NoReturn

from tegula._native import term

# Without min and max, so that `import *` does not hide Python's own.
__all__ = [
    "Expression",
    "column_max",
    "column_sum",
    "exp",
    "gelu",
    "gelu_derivative",
    "gelu_tanh",
    "gelu_tanh_derivative",
    "relu",
    "relu_derivative",
    "row_max",
    "row_sum",
    "save",
    "sigmoid",
    "sigmoid_derivative",
    "silu",
    "silu_derivative",
    "tanh",
    "tanh_derivative",
]

_Steps = tuple[tuple[int, Any], ...]
_MAX_STEPS = 128
_REDUCTIONS = {term(name) for name in ("row_sum", "row_max", "column_sum", "column_max")}


class Expression:
    """A value that the kernel will compute for each element. Only Tegula makes the first one."""

    __slots__ = ("_steps",)
    # Makes NumPy and CuPy leave `array + expression` to this class.
    __array_ufunc__ = None
    __array_priority__ = 1000

    def __init__(self, steps: _Steps) -> None:
        # The library would refuse it too, but a loop doubles its length with each turn.
        if len(steps) > _MAX_STEPS:
            raise TypeError(f"epilogue: it may have {_MAX_STEPS} terms and operations.")
        self._steps = steps  # in postfix order

    def __add__(self, other: Any) -> "Expression":
        return _join("add", self, other)

    def __radd__(self, other: Any) -> "Expression":
        return _join("add", other, self)

    def __sub__(self, other: Any) -> "Expression":
        return _join("subtract", self, _unless_total_of(self, other))

    def __rsub__(self, other: Any) -> "Expression":
        return _join("subtract", other, self)

    def __mul__(self, other: Any) -> "Expression":
        return _join("multiply", self, other)

    def __rmul__(self, other: Any) -> "Expression":
        return _join("multiply", other, self)

    def __truediv__(self, other: Any) -> "Expression":
        return _join("divide", self, _unless_total_of(self, other))

    def __rtruediv__(self, other: Any) -> "Expression":
        return _join("divide", other, self)

    def __neg__(self) -> "Expression":
        return _change("negate", self)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "epilogue: an expression has no value yet, so it cannot be tested, compared or made an "
            "array.\n  Use + - * / and the functions of tegula.epilogue."
        )

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __array__ = _refuse


def _steps_of(value: Any) -> _Steps:
    if isinstance(value, Expression):
        return value._steps
    # Arrays are checked with the product's other operands.
    if hasattr(value, "__dlpack__") or not isinstance(value, numbers.Real):
        return ((term("matrix"), value),)
    return ((term("scalar"), float(value)),)


def _join(operation: str, x: Any, y: Any) -> Expression:
    return Expression((*_steps_of(x), *_steps_of(y), (term(operation), None)))


def _unless_total_of(x: Expression, y: Any) -> Any:
    """NumPy's way to write a softmax would give zeros or ones."""
    is_reduction = isinstance(y, Expression) and y._steps[-1][0] in _REDUCTIONS
    if is_reduction and [*map(id, y._steps[:-1])] == [*map(id, x._steps)]:
        raise TypeError(
            "epilogue: a reduction gives its argument, not the total, which is known only once the "
            "kernel ends.\n  Use the array that receives it, after the product."
        )
    return y


def _change(operation: str, x: Any, array: Any = None) -> Expression:
    return Expression((*_steps_of(x), (term(operation), array)))


def relu(x: Any) -> Expression:
    """max(x, 0)"""
    return _change("relu", x)


def gelu(x: Any) -> Expression:
    """GELU, with erf."""
    return _change("gelu", x)


def gelu_tanh(x: Any) -> Expression:
    """GELU's approximation with tanh."""
    return _change("gelu_tanh", x)


def silu(x: Any) -> Expression:
    """x / (1 + exp(-x))"""
    return _change("silu", x)


def sigmoid(x: Any) -> Expression:
    """1 / (1 + exp(-x))"""
    return _change("sigmoid", x)


def tanh(x: Any) -> Expression:
    return _change("tanh", x)


def exp(x: Any) -> Expression:
    return _change("exp", x)


def relu_derivative(x: Any) -> Expression:
    return _change("relu_derivative", x)


def gelu_derivative(x: Any) -> Expression:
    return _change("gelu_derivative", x)


def gelu_tanh_derivative(x: Any) -> Expression:
    return _change("gelu_tanh_derivative", x)


def silu_derivative(x: Any) -> Expression:
    return _change("silu_derivative", x)


def sigmoid_derivative(x: Any) -> Expression:
    return _change("sigmoid_derivative", x)


def tanh_derivative(x: Any) -> Expression:
    return _change("tanh_derivative", x)


def min(x: Any, y: Any) -> Expression:
    """NaN if either is."""
    return _join("min", x, y)


def max(x: Any, y: Any) -> Expression:
    """NaN if either is."""
    return _join("max", x, y)


def save(x: Any, out: Any) -> Expression:
    """Gives `x`, and also stores it in `out`, which has the result's shape and any float type.

    Only what the epilogue returns is computed, so use this call's value. A product may have two.
    """
    return _change("save", x, out)


def row_sum(x: Any, out: Any) -> Expression:
    """Gives `x`, and also stores the sum of each row in `out`, which is (..., M, 1).

    Totals are of float32, or of float64 for such a result. A product may have two of them.
    """
    return _change("row_sum", x, out)


def row_max(x: Any, out: Any) -> Expression:
    return _change("row_max", x, out)


def column_sum(x: Any, out: Any) -> Expression:
    """As `row_sum`, into (..., 1, N)."""
    return _change("column_sum", x, out)


def column_max(x: Any, out: Any) -> Expression:
    return _change("column_max", x, out)
