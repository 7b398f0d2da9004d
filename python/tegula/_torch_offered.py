"""The products that a model offers to Tegula. They never stall it.

While a kernel compiles in the background, PyTorch computes its product. That choice is made inside
the operators, so autograd and a compiled graph see the same whoever computes.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils.flop_counter import register_flop_formula

from tegula import _torch_products as products
from tegula import _torch_speed
from tegula import _torch_stand_ins as stand_ins
from tegula._background import SmallKernel, compiler
from tegula._call import compute, compute_gated, compute_plain
from tegula._planning import description_of
from tegula._torch_operator import define
from tegula._torch_rule import takes
from tegula._weights import PackedWeights

ALIGNMENT_THAT_COUNTS = 16  # bytes

# Takes the arguments of `compute`, and may give None where its kernel is not there yet.
Run = Callable[..., Tensor | None]


def must_wait(a: Tensor) -> bool:
    """Whether bits must not depend on timing, or a graph would keep PyTorch's kernel for good."""
    return bool(
        torch.are_deterministic_algorithms_enabled() or (a.is_cuda and _torch_speed.is_capturing())
    )


def _kind_of(argument: Any) -> Hashable:
    if isinstance(argument, PackedWeights):
        return argument._kind, _kind_of(argument.data)
    if isinstance(argument, tuple):
        return tuple(map(_kind_of, argument))
    if not isinstance(argument, Tensor):
        return argument  # type: ignore[no-any-return]
    alignment = argument.data_ptr() % ALIGNMENT_THAT_COUNTS
    return argument.shape, argument.stride(), argument.dtype, argument.device, alignment


def _key(a: Tensor, b: Tensor, keywords: dict[str, Any]) -> Hashable:
    return _kind_of((a, b, *keywords.values()))


def attempt(run: Any, a: Tensor, b: Any, **keywords: Any) -> Tensor | None:
    """The result of `run`, or None if its kernel is not there yet.

    A function among the keywords is part of the key, so it must be the same object each time.
    """
    waits = must_wait(a)
    if not waits and compiler.unavailable and _key(a, b, keywords) in compiler.unavailable:
        return None
    result: Tensor | None = run(a, b, waits=waits, **keywords)
    if result is None:
        compiler.submit(_key(a, b, keywords), description_of(a, b, keywords))
    return result


def attempt_product(a: Tensor, b: Tensor, **keywords: Any) -> Tensor | None:
    return attempt(compute, a, b, **keywords)


def attempt_small(
    beside: Tensor,
    key: Hashable,
    run: Callable[[bool], bool],
    kernel: Callable[[], SmallKernel],
    waits: bool = False,
) -> bool:
    """Whether a kernel that is no product's ran. `run` is told whether to wait for the compiler."""
    waits = waits or must_wait(beside)
    if not waits and key in compiler.unavailable:
        return False
    has_run = run(waits)
    if not has_run:
        compiler.submit(key, kernel())
    return has_run


def by_shortcut(
    shortcut: Callable[..., Any], x: Tensor, *arguments: Any, waits: bool = False
) -> Any:
    """What a whole layer's native call gives. It is not tried while any kernel is missing."""
    waits = waits or must_wait(x)
    return shortcut(x, *arguments, waits) if waits or not compiler.unavailable else None


def attempt_matmul(
    a: Tensor, b: Tensor, bias: Tensor | None, precision: str | None
) -> Tensor | None:
    """`a @ b + bias` with no gradient, or None if its kernel is not there yet."""
    return attempt(compute_plain, a, b, bias=bias, precision=precision)


def multiply(precision: str | None, a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    """A product of a backward pass."""
    # Fake tensors are the compiler's, which is tracing the backward pass of an operator.
    if offsets is None and (
        not (takes(a, b) or is_fake(a))
        or _torch_speed.objection(a.device, a.dtype, precision, False)
    ):
        return a @ b
    return offer(precision, a, b, offsets)


def offer(precision: str | None, a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    """The same, where Tegula is known to take it."""
    result: Tensor = (
        matmul(a, b, None, precision) if offsets is None else grouped_matmul(a, b, offsets, None)
    )
    return result


def _compute_plain(a: Tensor, b: Tensor, bias: Tensor | None, precision: str | None) -> Tensor:
    result = attempt_matmul(a, b, bias, precision)
    return stand_ins.product(a, b, bias) if result is None else result


def _save_plain(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, _, precision = inputs
    products.save_product(ctx, a, b, None, partial(multiply, precision))


# As tegula::matmul. With a bias, b is one matrix.
matmul = define(
    "offered_matmul(Tensor a, Tensor b, Tensor? bias, str? precision) -> Tensor",
    _compute_plain,
    lambda a, b, bias, precision: products.result_like(a, b, None),
    _save_plain,
    lambda ctx, grad: (*products.differentiate_plain(ctx, grad), None),
)


def _compute_grouped(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None) -> Tensor:
    result = attempt_product(a, b, offsets=offsets, bias=bias)
    return stand_ins.product(a, b, bias, offsets) if result is None else result


def _save_grouped(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, offsets, _ = inputs
    products.save_product(ctx, a, b, offsets, partial(multiply, None))


# As tegula::grouped_matmul, in full precision.
grouped_matmul = define(
    "offered_grouped_matmul(Tensor a, Tensor b, Tensor offsets, Tensor? bias) -> Tensor",
    _compute_grouped,
    lambda a, b, offsets, bias: products.result_like(a, b, offsets),
    _save_grouped,
    products.differentiate_grouped,
)


def _compute_gated(
    a: Tensor,
    gate: Tensor,
    up: Tensor,
    offsets: Tensor | None,
    activation: str,
    keeps_sums: bool,
    precision: str | None,
) -> tuple[Tensor, Tensor, Tensor]:
    sums = [
        products.result_like(a, up, offsets) if keeps_sums else a.new_empty(0) for _ in range(2)
    ]
    keywords: dict[str, Any] = {"gate": gate, "activation": activation, "precision": precision}
    if keeps_sums:
        keywords |= {"save_gate": sums[0], "save_up": sums[1], "saves_are_new": True}
    if keeps_sums or offsets is not None:
        result = attempt_product(a, up, offsets=offsets, **keywords)
    else:
        result = attempt(compute_gated, a, up, **keywords)
    if result is None:
        gate_sum, up_sum = (stand_ins.product(a, b, None, offsets) for b in (gate, up))
        result = products.ACTIVATIONS[activation][0](gate_sum) * up_sum
        if keeps_sums:
            sums = [gate_sum, up_sum]
    return result, sums[0], sums[1]


def _save_gated(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    products.save_gated(ctx, inputs[:-1], output, partial(multiply, inputs[-1]))


# As tegula::gated_matmul, with a precision.
gated_matmul = define(
    "offered_gated_matmul(Tensor a, Tensor gate, Tensor up, Tensor? offsets, str activation, "
    "bool keeps_sums, str? precision) -> (Tensor, Tensor, Tensor)",
    _compute_gated,
    lambda *arguments: products.trace_gated(*arguments[:-1]),
    _save_gated,
    lambda ctx, *grads: (*products.differentiate_gated(ctx, *grads), None),
)

# A counter sees these where it watches only a backward pass.
register_flop_formula(torch.ops.tegula.offered_matmul)(products.count_plain)
register_flop_formula(torch.ops.tegula.offered_grouped_matmul)(products.count_grouped)
register_flop_formula(torch.ops.tegula.offered_gated_matmul)(products.count_gated)
