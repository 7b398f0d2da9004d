"""Turns the arguments of a product, whatever its kind, into the library's, and runs it.

Python's share of a call takes as long as the launch, so the usual case makes few calls.
"""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from tegula import _native
from tegula._frameworks import Framework, framework_of, type_name
from tegula._steps import Step, Steps
from tegula._weights import PackedWeights

_MAX_INT = 2**31 - 1
_NUMBERS = (int, float, numbers.Real)  # the last is slow to test


@functools.lru_cache(typed=True)
def options_of(
    precision: str | None, batch_invariant: bool = False, max_sms: int | None = None
) -> _native.Options:
    options = _native.Options()
    options.batch_invariant = bool(batch_invariant)
    if precision == "fast_accumulation":
        options.fast_accumulation = True
    elif precision is not None:
        choices = _native.Precision.__members__
        if precision not in choices:
            raise ValueError(
                f"precision is {precision!r}; it must be {', '.join(choices)} or fast_accumulation."
            )
        options.precision = choices[precision]
    if max_sms is not None:
        if not isinstance(max_sms, numbers.Integral) or max_sms < 1:
            raise ValueError(f"max_sms is {max_sms!r}; it must be a positive integer, or None.")
        options.max_sms = min(int(max_sms), _MAX_INT)
    return options


_DEFAULT_OPTIONS = options_of(None)


@functools.cache
def _result_dtype(framework: Framework, dtype: Any, is_bare_sum: bool) -> Any:
    """That of the inputs, unless it is too narrow for a sum."""
    name = type_name(dtype)
    if name == "int8":
        return framework.dtype("int32" if is_bare_sum else "float32")
    return framework.dtype("bfloat16") if name in ("float8_e4m3fn", "float8_e5m2") else dtype


def _view_of_weights(view: Callable[[str, Any], _native.Array], name: str, b: Any) -> _native.Array:
    return b._view(view, name) if type(b) is PackedWeights else view(name, b)


def _view_of_indices(
    view: Callable[[str, Any], _native.Array], name: str, indices: Any
) -> _native.Array:
    found = view(name, indices)
    return found if found.is_contiguous() else view(name, indices + 0)


def prepare(
    a: Any,
    b: Any,
    out: Any = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Any = None,
    bias: Any = None,
    activation: str | None = None,
    epilogue: Callable[..., Any] | None = None,
    epilogue_args: Sequence[Any] = (),
    scale_a: Any = None,
    scale_b: Any = None,
    precision: str | None = None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    a_rows: Any = None,
    offsets: Any = None,
    gate: Any = None,
    gate_bias: Any = None,
    scale_gate: Any = None,
    save_gate: Any = None,
    save_up: Any = None,
    combine: Callable[[Any, Any], Any] | None = None,
    saves_are_new: bool = False,
    only_plans: bool = False,
) -> tuple[_native.Product, Framework, Any, list[Any]]:
    """Checks the arguments of any product, and allocates its result.

    After the product come its framework, its result, and the caller's arrays that it writes. With
    `only_plans`, nothing is allocated or kept alive.
    """
    framework = framework_of("a", a)
    view = framework.describe if only_plans else framework.view
    left, right = view("a", a), _view_of_weights(view, "b", b)
    ends = None if offsets is None else _view_of_indices(view, "offsets", offsets)
    rows = None if a_rows is None else _view_of_indices(view, "a_rows", a_rows)
    if not (isinstance(alpha, _NUMBERS) and isinstance(beta, _NUMBERS)):
        raise TypeError(
            f"alpha is of type {type(alpha).__name__} and beta of type {type(beta).__name__}; they "
            "must be real numbers.\n  To scale by an array, multiply by it in the epilogue."
        )

    written: list[Any] = [] if out is None else [out]
    steps: list[Step] = []
    if gate is not None:
        builder = Steps(view, ends is not None, written)
        steps = builder.gated(gate_bias, save_gate, activation, bias, save_up, combine)
    elif not (gate_bias is scale_gate is save_gate is save_up is combine is None):
        raise TypeError(
            "gate_bias, scale_gate, save_gate, save_up and combine are for a gated product."
        )
    elif bias is not None or activation is not None:
        steps = Steps(view, ends is not None, written).plain(bias, activation)
    if epilogue is not None:
        steps = Steps(view, ends is not None, written).traced(steps, epilogue, epilogue_args)
    elif len(epilogue_args):
        raise TypeError("there are epilogue_args, but no epilogue.")

    is_scaled = scale_a is not None or scale_b is not None
    if is_scaled:
        if isinstance(scale_a, numbers.Real):
            alpha, scale_a = alpha * float(scale_a), None
        if isinstance(scale_b, numbers.Real) and gate is None:
            alpha, scale_b = alpha * float(scale_b), None

    if out is None:
        if out_dtype is None:
            dtype = _result_dtype(framework, a.dtype, not (steps or is_scaled))
        else:
            dtype = framework.dtype(out_dtype)
        shape = _native.result_shape(left, right, ends, rows)
        if only_plans:
            result, target = None, _native.Array.nowhere(shape, [], type_name(dtype), 0)
        else:
            result = framework.empty(a, shape, dtype)
            target = framework.view_new(result)
    else:
        result, target = out, view("out", out)
    # JAX makes 64-bit arrays narrower unless it is told not to.
    if out_dtype is not None and result is not None and framework.dtype(out_dtype) != result.dtype:
        raise TypeError(f"out_dtype is {out_dtype}, but out is of {result.dtype}.")

    for array in written:
        framework.check_writable(array)
    options = options_of(precision, batch_invariant, max_sms)
    product = _native.Product(
        left,
        right,
        target,
        None if c is None else view("c", c),
        None if gate is None else _view_of_weights(view, "gate", gate),
        ends,
        None if scale_a is None else view("scale_a", scale_a),
        None if scale_b is None else view("scale_b", scale_b),
        None if scale_gate is None else view("scale_gate", scale_gate),
        steps,
        alpha,
        beta,
        options,
        # Rows past the last group of a new array would hold whatever its memory held.
        out is None,
        saves_are_new,
        rows,
    )
    return product, framework, result, written


def compute(*arguments: Any, stream: Any = None, waits: bool = True, **keywords: Any) -> Any:
    """Runs the product that `prepare` makes of these arguments, and returns its result.

    Unless it `waits` for the compiler, it returns None where a kernel is missing.
    """
    if stream is not None:
        # The result is allocated there too, which the frameworks' memory pools rely on.
        with framework_of("a", arguments[0]).use_stream(stream, arguments[0]):
            return compute(*arguments, waits=waits, **keywords)
    framework_of("a", arguments[0]).check_call()
    product, framework, result, written = prepare(*arguments, **keywords)
    for array in written:
        framework.note_write(array)
    if not product.run(framework.current_stream(result), framework, result, waits):
        return None
    framework.finish(result)
    return result


def compute_plain(
    a: Any,
    b: Any,
    bias: Any,
    precision: str | None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    waits: bool = True,
) -> Any:
    """`a @ b + bias`, by the framework's shortcut if it can."""
    is_default = precision is None and max_sms is None and batch_invariant is False
    options = _DEFAULT_OPTIONS if is_default else options_of(precision, batch_invariant, max_sms)
    data, kind = (b.data, b._kind) if type(b) is PackedWeights else (b, None)
    result = framework_of("a", a).shortcut(a, data, bias, options, waits, kind)
    if result is not None:
        return result
    return compute(
        a,
        b,
        bias=bias,
        precision=precision,
        batch_invariant=batch_invariant,
        max_sms=max_sms,
        waits=waits,
    )


def compute_gated(
    a: Any, up: Any, gate: Any, activation: str, precision: str | None, waits: bool = True
) -> Any:
    """`activation(a @ gate) * (a @ up)`, by the framework's shortcut if it can."""
    options = options_of(precision)
    result = framework_of("a", a).gated_shortcut(a, gate, up, activation, options, waits)
    if result is not None:
        return result
    return compute(a, up, gate=gate, activation=activation, precision=precision, waits=waits)
