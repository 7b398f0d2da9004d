"""The plain, gated and grouped products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from tegula._call import compute, compute_plain
from tegula._weights import PackedWeights
from tegula.epilogue import Expression

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = TypeVar("Array")
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Precision = Literal["full", "tf32", "tf32x3", "fast_accumulation"]


class Keywords(TypedDict, total=False):
    """Those of `matmul` that every function on products takes."""

    out: Any
    out_dtype: Any
    alpha: float
    beta: float
    c: Any
    bias: Any
    epilogue: Callable[..., Expression | tuple[Expression, ...]] | None
    epilogue_args: Sequence[Any]
    scale_a: Any
    scale_b: Any
    precision: Precision | None
    batch_invariant: bool
    max_sms: int | None
    a_rows: Any


def matmul(
    a: Array,
    b: Array | PackedWeights,
    *,
    out: Array | None = None,
    out_dtype: Any = None,
    alpha: float = 1,
    beta: float = 0,
    c: Array | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    epilogue: Callable[..., Expression | tuple[Expression, ...]] | None = None,
    epilogue_args: Sequence[Any] = (),
    scale_a: Array | float | None = None,
    scale_b: Array | float | None = None,
    precision: Precision | None = None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    a_rows: Array | None = None,
    stream: Any = None,
) -> Array:
    """Computes `epilogue(activation(alpha * (a @ b) + beta * c + bias))`, rounded once.

    Shapes follow `a @ b`: vectors, broadcast batch dimensions and any strides. The arrays are
    all of NumPy, of PyTorch, of CuPy or of JAX, and so is the result. The product runs on the
    device where they live. With `a` of float16 or bfloat16, `b` may be `PackedWeights`.

    Args:
        out: receives the result. It may be `c` itself, and overlap nothing else.
        out_dtype: the result's type. By default that of `out`, or else of the inputs; but FP8
            gives bfloat16, and int8 gives int32, or float32 with scales or an epilogue.
        c: has the result's type and broadcasts to its shape. It is not read when `beta` is 0.
        bias: has any type and broadcasts to the result's shape, so a vector has N entries.
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        epilogue: a function of the element and of `epilogue_args`; see `tegula.epilogue`.
        scale_a, scale_b: factors for the elements of 8-bit operands: a number, a float32 vector
            of M or N entries, or a float32 matrix. That has, along M or N, one for all, one for
            each or one for every 128; and along K one for all or one for every 128.
        precision: "tf32" or "tf32x3" for float32, and "fast_accumulation" for FP8, trade bits
            for speed. Other types ignore them.
        batch_invariant: gives a row the same bits whichever rows are multiplied with it.
        max_sms: the most multiprocessors to occupy. By default all.
        a_rows: int32 indices, which put `a[..., a_rows, :]` in the place of `a`. One that is
            negative or past the end stands for a row of zeros.
        stream: a stream of the arrays' framework. By default its current one.

    Raises:
        ValueError: if shapes, devices or memory do not fit together. Nothing is written.
        TypeError: if Tegula cannot multiply these kinds of array or element.
    """
    result: Array
    if (
        out is out_dtype is c is scale_a is scale_b is a_rows is stream is None
        and activation is None
        and epilogue is None
        and type(alpha) is type(beta) is int
        and (alpha, beta, len(epilogue_args)) == (1, 0, 0)
    ):
        result = compute_plain(a, b, bias, precision, batch_invariant, max_sms)
        return result
    result = compute(
        a,
        b,
        out,
        out_dtype,
        alpha,
        beta,
        c,
        bias,
        activation,
        epilogue,
        epilogue_args,
        scale_a,
        scale_b,
        precision,
        batch_invariant,
        max_sms,
        a_rows,
        stream=stream,
    )
    return result


def gated_matmul(
    a: Array,
    gate: Array | PackedWeights,
    up: Array | PackedWeights,
    *,
    activation: Activation | None = "silu",
    combine: Callable[[Expression, Expression], Expression] | None = None,
    gate_bias: Array | None = None,
    scale_gate: Array | None = None,
    save_gate: Array | None = None,
    save_up: Array | None = None,
    offsets: Array | None = None,
    stream: Any = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """Computes `activation(a @ gate + gate_bias) * (a @ up + bias)` in one kernel.

    `gate` and `up` have one shape and type, and any strides, so they may be halves of one array.

    Args:
        combine: takes the place of the activation and the product. It is given the two sums with
            their biases, the gate's first, as an `epilogue` is given its element.
        scale_gate: is to `gate` what `scale_b` is to `up`. They are arrays of one shape.
        save_gate, save_up: receive the two sums with their biases, as a backward pass needs them.
            They have the result's type and shape.
        offsets: makes it a grouped product too; see `grouped_matmul`.
        keywords: as for `matmul`, where `up` is `b`. `alpha` and `scale_a` apply to both products,
            `c` is added to that with `up`, and `epilogue` is given the gated result.
    """
    if gate is None:
        raise TypeError("gate is None; it must be an array.")
    result: Array = compute(
        a,
        up,
        gate=gate,
        activation=activation,
        combine=combine,
        gate_bias=gate_bias,
        scale_gate=scale_gate,
        save_gate=save_gate,
        save_up=save_up,
        offsets=offsets,
        stream=stream,
        **keywords,
    )
    return result


def grouped_matmul(
    a: Array,
    b: Array | PackedWeights,
    offsets: Array,
    *,
    activation: Activation | None = None,
    stream: Any = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """Multiplies groups whose sizes only the device knows, such as the experts of a mixture.

    `offsets` holds each group's end, as int32. It is never read by the host, so it may change
    between the replays of a CUDA graph. `a` is (M, K), and `b` chooses the form:

    - (groups, K, N): each group's rows of `a` times its own matrix, giving (M, N). Rows past the
      last group are zero in a new result, and are left as they are in `out`.
    - (K, N): each group's columns of `a` times its rows of `b`, giving (groups, M, N). That is
      the gradient of the first form's weights.

    Args:
        keywords: as for `matmul`. A `bias` may be (groups, N). Scales and the epilogue's arrays
            differ by group if they have three dimensions, the first of which counts the groups.
    """
    if offsets is None:
        raise TypeError("offsets is None; it must be an array of int32.")
    result: Array = compute(a, b, offsets=offsets, activation=activation, stream=stream, **keywords)
    return result
