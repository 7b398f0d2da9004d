"""A linear head and its cross-entropy, a run of tokens at a time, so that no logits are kept.

The gradient of a sum of losses is known up to a factor, so the forward pass works it out while it
has the logits. That takes three products, as the stock layers do.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import register_flop_formula

from tegula import _loss_kernels as kernels
from tegula import _loss_steps as steps
from tegula._call import compute
from tegula._loss_steps import Shares, Sums, Tokens
from tegula._row_kernels import is_dense
from tegula._torch_autocast import plain_mode
from tegula._torch_offered import Run, attempt_product
from tegula._torch_operator import define
from tegula._torch_products import Gradients, precision_for, wide_type

# Each run adds to all of the weight's gradient, which a shorter one would be bound by.
LEAST_TOKENS = 2048
MOST_LOGIT_BYTES = 1 << 30
# Up to so many runs add to the weight's gradient in bf16, which errs about as the logits of the
# stock layer do. The labels' own terms, which are the largest, are kept out of it.
_MOST_NARROW_RUNS = 4
_TOKEN_GRAIN = 128  # a tile's height


def _run_count(x: Tensor, weight: Tensor) -> Any:
    """An integer, which may be symbolic."""
    most = max(MOST_LOGIT_BYTES // (weight.shape[0] * x.element_size()), LEAST_TOKENS)
    return -(-x.shape[0] // most)


def run_length(x: Tensor, weight: Tensor) -> Any:
    """That of all runs but the last."""
    return -(-x.shape[0] // (_run_count(x, weight) * _TOKEN_GRAIN)) * _TOKEN_GRAIN


def gradient_type(x: Tensor, weight: Tensor) -> torch.dtype:
    """That in which the runs add up the weight's gradient."""
    is_narrow = x.dtype is torch.bfloat16 and _run_count(x, weight) <= _MOST_NARROW_RUNS
    return x.dtype if is_narrow else wide_type(x)


def _trace(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    factors: Tensor,
    needs_x: bool,
    needs_weight: bool,
    waits: bool,
) -> tuple[Tensor, ...]:
    return (
        factors.new_empty(()),
        factors.new_empty(factors.shape),
        factors.new_empty(factors.shape),
        factors.new_empty(x.shape if needs_x else (0,)),
        x.new_empty(weight.shape if needs_weight else (0,), dtype=gradient_type(x, weight)),
    )


def _compute(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    factors: Tensor,
    needs_x: bool,
    needs_weight: bool,
    waits: bool,
) -> tuple[Tensor, ...]:
    _, losses, scales, *sums = _trace(x, weight, labels, factors, needs_x, needs_weight, waits)
    if x.shape[0] == 0:
        return losses.sum(), losses, scales, sums[0], sums[1].zero_()
    tokens, step = _tokens(weight, x, labels, factors, losses, scales), run_length(x, weight)
    if not kernels.run_at_once(tokens, weight, sums, step, waits):
        with plain_mode(x):
            _in_steps(tokens, weight, sums, step, waits)
    return losses.sum(), losses, scales, *sums


def _in_steps(tokens: Tokens, weight: Tensor, sums: list[Tensor], step: int, waits: bool) -> None:
    (of_x, of_weight), multiply = sums, partial(_multiply, waits)
    for first in range(0, len(tokens.x), step):
        run = slice(first, first + step)
        shares = _softmax(multiply, waits, Tokens(*[y[run] for y in tokens]), weight)
        if of_x.ndim == 2:
            _multiply_into(multiply, of_x[run], shares.of_words, weight, False)
        if of_weight.ndim == 2:
            _multiply_into(multiply, of_weight, shares.of_words.mT, shares.scaled_x, first > 0)
        del shares


def _tokens(weight: Tensor, x: Tensor, labels: Tensor, *columns: Tensor) -> Tokens:
    column, wide = (x.shape[0], 1), wide_type(weight)
    return Tokens(
        _dense(x, (column[0], weight.shape[1]), weight.dtype, weight),
        _dense(labels, column, torch.int64, weight),
        *[_dense(y, column, wide, weight) for y in columns],
    )


def _dense(x: Tensor, shape: tuple[int, ...], dtype: torch.dtype, weight: Tensor) -> Tensor:
    """The small kernels check nothing, and a hook may have changed a saved tensor."""
    if x.shape != shape or x.device != weight.device:
        raise ValueError(
            f"a tensor of the loss is {tuple(x.shape)} on {x.device}; it must be {tuple(shape)} on "
            f"{weight.device}."
        )
    return x if x.dtype is dtype and is_dense(x) else x.new_empty(shape, dtype=dtype).copy_(x)


def _softmax(multiply: Run, waits: bool, tokens: Tokens, weight: Tensor) -> Shares:
    if not kernels.takes(tokens.x):
        return steps.softmax(multiply, tokens, weight)
    return kernels.softmax(multiply, waits, tokens, weight) or steps.softmax(None, tokens, weight)


def _multiply(waits: bool, a: Tensor, b: Tensor, **keywords: Any) -> Any:
    keywords["precision"] = precision_for(a)
    return compute(a, b, **keywords) if waits else attempt_product(a, b, **keywords)


def _multiply_into(multiply: Run, out: Tensor, a: Tensor, b: Tensor, adds: bool) -> None:
    if multiply(a, b, out=out, c=out, beta=int(adds)) is not None:
        return
    if a.dtype is torch.float16:  # in which a sum over the tokens might overflow
        a, b = a.float(), b.float()
    (out.add_ if adds else out.copy_)(a @ b)


def _compute_finished(
    weight: Tensor, of_x: Tensor, of_weight: Tensor, factor: Tensor, waits: bool, *fields: Tensor
) -> tuple[Tensor, Tensor]:
    """Sums that are not wanted have one dimension, and so have their gradients."""
    tokens, wide = _tokens(weight, *fields), wide_type(weight)
    factor, has_kernels = _dense(factor, (), wide, weight), kernels.takes(weight)

    def finish(by_kernel: Any, by_pytorch: Any, *arguments: Any) -> Any:
        result = by_kernel(waits, tokens, *arguments) if has_kernels else None
        return by_pytorch(tokens, *arguments) if result is None else result

    if of_x.ndim == 1:
        of_x = weight.new_empty(0)
    else:
        sums = Sums(_dense(of_x, tokens.x.shape, wide, weight), factor)
        of_x = finish(kernels.gradient_of_x, steps.gradient_of_x, weight, sums)
    if of_weight.ndim == 1:
        return of_x, weight.new_empty(0)
    sums = Sums(_dense(of_weight, weight.shape, gradient_type(tokens.x, weight), weight), factor)
    return of_x, finish(kernels.gradient_of_weight, steps.gradient_of_weight, sums)


# An operator, since the compiler would add a label's tokens by atomics.
_finished = define(
    "finish_head_gradients(Tensor weight, Tensor of_x, Tensor of_weight, Tensor factor, "
    "bool waits, Tensor x, Tensor labels, Tensor factors, Tensor losses, Tensor scales) "
    "-> (Tensor, Tensor)",
    _compute_finished,
    lambda weight, *sums: (weight.new_empty(sums[0].shape), weight.new_empty(sums[1].shape)),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.needs, ctx.waits = inputs[4:6], inputs[6]
    ctx.mark_non_differentiable(*output[2:])
    ctx.save_for_backward(*inputs[:4], *output[1:])


def _differentiate(ctx: Any, of_sum: Tensor | None, of_losses: Tensor | None, *_: Any) -> Gradients:
    x, weight, labels, factors, losses, scales, *sums = ctx.saved_tensors
    needs = ctx.needs_input_grad[:2]
    if of_sum is None:
        of_sum = factors.new_zeros(())
    if of_losses is not None or torch.is_grad_enabled() or needs != ctx.needs:
        factors = factors * of_sum + (0 if of_losses is None else of_losses * (factors != 0))
        if torch.is_grad_enabled():
            return *_differentiable_gradients(x, weight, labels, factors), *[None] * 5
        # In f16, a token times its factor has to stay in range.
        of_sum = (factors.abs().sum() / max(x.shape[0], 1)).clamp(
            min=torch.finfo(factors.dtype).tiny
        )
        factors = factors / of_sum
        scales, *sums = cross_entropy(x, weight, labels, factors, *needs, ctx.waits)[2:]
    of_x, of_weight = _finished(
        weight, *sums, of_sum, ctx.waits, x, labels, factors, losses, scales
    )
    return of_x if needs[0] else None, of_weight if needs[1] else None, *[None] * 5


def _differentiable_gradients(
    x: Tensor, weight: Tensor, labels: Tensor, factors: Tensor
) -> tuple[Tensor, Tensor]:
    chances = functional.linear(x, weight).to(factors.dtype).softmax(1)
    of_logits = (chances.scatter_add(1, labels, -torch.ones_like(factors)) * factors).to(x.dtype)
    return of_logits @ weight, of_logits.mT @ x


# Labels and factors are columns, and the factors are 0 or 1 if it is to be differentiated. Gives
# the sum of the losses, the rest of the `Tokens`, and the `Sums` for each gradient. Unless it
# `waits` for the compiler, PyTorch meanwhile stands in.
cross_entropy = define(
    "linear_cross_entropy(Tensor x, Tensor weight, Tensor labels, Tensor factors, bool needs_x, "
    "bool needs_weight, bool waits) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _compute,
    _trace,
    _save,
    _differentiate,
)


@register_flop_formula(torch.ops.tegula.linear_cross_entropy)  # type: ignore[misc, unused-ignore]
def _count(x: torch.Size, weight: torch.Size, *rest: Any, **_: Any) -> int:
    return int(2 * x.numel() * weight[0] * (1 + rest[2] + rest[3]))
