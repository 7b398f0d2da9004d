"""The product of two arrays, and the functions that explain, tune and compile it."""

import functools
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tegula import _native
from tegula._frameworks import Framework, framework_of
from tegula._native import ElementType

Array = TypeVar("Array")

# The inputs whose own type is too narrow for a sum.
_WIDER_RESULTS = {
    ElementType.int8: "int32",
    ElementType.float8_e4m3fn: "bfloat16",
    ElementType.float8_e5m2: "bfloat16",
}
_MAX_INT = 2**31 - 1


@functools.cache
def _element_type(dtype: Any) -> ElementType | None:
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return ElementType.__members__.get(name)


@functools.cache
def _result_dtype(framework: Framework, dtype: Any) -> Any:
    element_type = _element_type(dtype)
    return (
        framework.dtype(_WIDER_RESULTS[element_type]) if element_type in _WIDER_RESULTS else dtype
    )


def _view(framework: Framework, a: Any, name: str, array: Any) -> _native.Array:
    if type(array) is not type(a) and (own := framework_of(name, array)) is not framework:
        raise TypeError(
            f"matmul: a is from {type(framework).__name__}, but {name}, of shape "
            f"{tuple(array.shape)}, is from {type(own).__name__}; they must be from one framework."
        )
    element_type = _element_type(array.dtype)
    if element_type is None:
        raise TypeError(
            f"matmul: {name} is {tuple(array.shape)} of {array.dtype}, which is not one of "
            "Tegula's element types."
        )
    return _native.Array(framework.export(array), element_type)


def _describe(
    framework: Framework,
    a: Any,
    b: Any,
    out: Any = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Any = None,
    max_sms: int | None = None,
) -> tuple[_native.Product, Any]:
    """The checked product, and the array that it would write."""
    left, right = _view(framework, a, "a", a), _view(framework, a, "b", b)
    if max_sms is not None and operator.index(max_sms) < 1:
        raise ValueError(f"matmul: max_sms is {max_sms}; it must be positive, or None for all.")
    if out is None:
        dtype = (
            _result_dtype(framework, a.dtype) if out_dtype is None else framework.dtype(out_dtype)
        )
        out = framework.empty(a, _native.result_shape(left, right), dtype)
    result = _view(framework, a, "out", out)
    if out_dtype is not None and framework.dtype(out_dtype) != out.dtype:
        raise TypeError(f"matmul: out_dtype is {out_dtype}, but out is of {out.dtype}.")
    addend = None if c is None else _view(framework, a, "c", c)
    limit = 0 if max_sms is None else min(max_sms, _MAX_INT)
    return _native.Product(left, right, result, addend, alpha, beta, limit), out


def matmul(
    a: Array,
    b: Array,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Array | None = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> Array:
    """Computes `alpha * (a @ b) + beta * c` on the device where the arrays live.

    Shapes follow `a @ b`: vectors, broadcast batch dimensions and any strides. The arrays are
    all of NumPy, of PyTorch, of CuPy or of JAX, and so is the result.

    Args:
        out: receives the result. It may be `c` itself, and overlap nothing else.
        out_dtype: the result's type. By default that of `out`, or else of the inputs.
        c: has the result's type and broadcasts to its shape. It is not read when `beta` is 0.
        max_sms: the most multiprocessors to occupy. By default all.
        stream: a stream of the arrays' framework. By default its current one.

    Raises:
        ValueError: if shapes, devices or memory do not fit together. Nothing is written.
        TypeError: if Tegula cannot multiply these kinds of array or element.
    """
    framework = framework_of("a", a)
    if stream is not None:
        # The result is allocated there too, which the frameworks' memory pools rely on.
        with framework.use_stream(stream, a):
            return matmul(
                a, b, out=out, out_dtype=out_dtype, alpha=alpha, beta=beta, c=c, max_sms=max_sms
            )
    result: Array
    product, result = _describe(framework, a, b, out, out_dtype, alpha, beta, c, max_sms)
    framework.check_detached(a, b, c, out)
    if out is not None:
        framework.prepare_output(out)
    framework.run(product, result)
    return result


def explain(
    a: Array,
    b: Array,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Array | None = None,
    max_sms: int | None = None,
) -> str:
    """Says which kernel `matmul` would run for these arguments, and why. Compiles nothing."""
    product, _ = _describe(framework_of("a", a), a, b, out, out_dtype, alpha, beta, c, max_sms)
    return product.explain()


@dataclass(frozen=True)
class TuneResult:
    """The fastest configuration, its time, and that of the planner's own choice."""

    config: str
    seconds: float
    untuned_seconds: float


def tune(
    a: Array,
    b: Array,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Array | None = None,
    max_sms: int | None = None,
) -> TuneResult:
    """Measures the kernels that `matmul` could run for these arguments, and keeps the fastest.

    This process and later ones use the winner. The arrays are neither read nor written.
    """
    product, _ = _describe(framework_of("a", a), a, b, out, out_dtype, alpha, beta, c, max_sms)
    return TuneResult(*product.tune())


def warm(
    products: Iterable[tuple[Any, Any] | tuple[Any, Any, Mapping[str, Any]]],
    *,
    arch: str | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> int:
    """Compiles, on all cores, the kernels that these products need, and returns their number.

    Args:
        products: each is `(a, b)`, or `(a, b, keywords)` with keywords of `explain`.
        arch: a card that need not be here, such as "h100". By default each product's device.
        folder: where the kernels go. By default the cache.
    """
    described = []
    for product in products:
        if not isinstance(product, tuple) or len(product) not in (2, 3):
            raise TypeError("warm: each product must be a tuple, (a, b) or (a, b, keywords).")
        keywords = product[2] if len(product) == 3 else {}
        a, b = product[:2]
        described.append(_describe(framework_of("a", a), a, b, **keywords)[0])
    return _native.warm(described, arch or "", os.fspath(folder or ""))
