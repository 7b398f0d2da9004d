"""The functions that explain, tune and compile a product without running it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tegula import _native
from tegula._call import prepare
from tegula._frameworks import framework_of
from tegula._product import Activation, Keywords

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")


class AnyKeywords(Keywords, total=False):
    """Those of any product."""

    activation: Activation | None
    offsets: Any
    gate: Any
    gate_bias: Any
    combine: Any
    scale_gate: Any
    save_gate: Any
    save_up: Any


def description_of(a: Any, b: Any, keywords: Mapping[str, Any]) -> _native.Product:
    """The product as planning needs it, which keeps none of the arrays alive."""
    framework = framework_of("a", a)
    if keywords.get("gate") is not None:
        keywords = {"activation": "silu", **keywords}
    with framework.without_gradients():
        return prepare(a, b, **keywords, only_plans=True)[0]


def interruptibly(work: Callable[[_native.Stop], Result]) -> Result:
    """Leaves this thread free to take a Ctrl-C. The work then ends after its present step."""
    stop = _native.Stop()
    executor = ThreadPoolExecutor(1, "tegula")
    try:
        future = executor.submit(work, stop)
        # A signal that comes just before a wait does not end it, so the waits are short.
        while wait([future], timeout=0.1).not_done:
            pass
        return future.result()
    finally:
        stop.request()
        executor.shutdown(wait=False)


def explain(a: Any, b: Any, **keywords: Unpack[AnyKeywords]) -> str:
    """Says which kernel `matmul` would run for these arguments, and why. Compiles nothing.

    With `offsets=` it is `grouped_matmul`. With `gate=` it is `gated_matmul`, whose `up` is `b`.
    """
    return description_of(a, b, keywords).explain()


@dataclass(frozen=True)
class TuneResult:
    """The fastest configuration, its time, and that of the planner's own choice."""

    config: str
    seconds: float
    untuned_seconds: float


def tune(a: Any, b: Any, **keywords: Unpack[AnyKeywords]) -> TuneResult:
    """Measures the kernels that could run a product, and keeps the fastest.

    The arguments are those of `explain`. This process and later ones use the winner. The arrays
    are not written.
    """
    product, framework = description_of(a, b, keywords), framework_of("a", a)
    try:
        return TuneResult(*interruptibly(product.tune))
    except MemoryError:
        framework.make_room()
    try:
        return TuneResult(*interruptibly(product.tune))
    except MemoryError as error:
        framework.raise_out_of_memory(str(error))


def warm(
    products: Iterable[tuple[Any, Any] | tuple[Any, Any, Mapping[str, Any]]],
    *,
    arch: str | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> int:
    """Compiles, on all cores, the kernels that these products need, and returns their number.

    Args:
        products: each is `(a, b)`, or `(a, b, keywords)` with keywords of `explain`. PyTorch's
            meta tensors will do.
        arch: a card that need not be here, such as "h100". By default each product's device.
        folder: where the kernels go. By default the cache.
    """
    described = []
    for product in products:
        if not isinstance(product, tuple) or len(product) not in (2, 3):
            raise TypeError("warm: each product must be a tuple, (a, b) or (a, b, keywords).")
        described.append(description_of(*product[:2], product[2] if len(product) == 3 else {}))
    return interruptibly(
        partial(_native.warm, described, arch or "", os.fspath(folder or ""), None)
    )
