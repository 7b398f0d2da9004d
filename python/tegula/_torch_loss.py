"""A linear head and its cross-entropy, a run of tokens at a time, so that no logits are kept.

The gradient of a sum of losses is known up to a factor, so the forward pass works it out while it
has the logits. That takes three products, as the stock layers do.
"""

from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import register_flop_formula

from tegula._call import compute
from tegula._torch_autocast import autocast
from tegula._torch_offered import Run, attempt_product
from tegula._torch_operator import define
from tegula._torch_products import Gradients, precision_for
from tegula._torch_routing import sum_rows
from tegula._torch_rule import SHARDED_CLASSES, TYPES, is_transformed
from tegula._torch_softmax import softmax_of_run, wide_type

Reduction = Literal["mean", "sum", "none"]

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
    return -(-len(x) // (_run_count(x, weight) * _TOKEN_GRAIN)) * _TOKEN_GRAIN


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
        factors.new_empty(factors.shape),
        factors.new_empty(()),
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
    with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
        losses, _, grad_x, grad_weight = _trace(
            x, weight, labels, factors, needs_x, needs_weight, waits
        )
        if len(x) == 0:
            return losses, losses.sum(), grad_x, grad_weight.zero_()
        x, weight, step = x.detach(), weight.detach(), run_length(x, weight)
        multiply = partial(_multiply, waits)
        for first in range(0, len(x), step):
            run = slice(first, first + step)
            losses[run], shares, totals = softmax_of_run(multiply, x[run], weight, labels[run])
            shares.scatter_(1, labels[run], 0)  # their terms are added unrounded
            scales = factors[run] / totals
            if needs_x:
                _multiply_into(multiply, grad_x[run], shares, weight, False)
                grad_x[run] *= scales
            if needs_weight:
                scaled = _scaled(x[run], scales, x.dtype)
                _multiply_into(multiply, grad_weight, shares.mT, scaled, first > 0)
            del shares
        losses.masked_fill_(factors == 0, 0)
        if needs_x:
            grad_x.addcmul_(weight[labels[:, 0]], factors * (-losses).expm1())
        return losses, (losses * factors).sum(), grad_x, grad_weight


def _multiply(waits: bool, a: Tensor, b: Tensor, **keywords: Any) -> Any:
    keywords["precision"] = precision_for(a)
    return compute(a, b, **keywords) if waits else attempt_product(a, b, **keywords)


def _multiply_into(multiply: Run, out: Tensor, a: Tensor, b: Tensor, adds: bool) -> None:
    if multiply(a, b, out=out, c=out, beta=int(adds)) is not None:
        return
    if a.dtype is torch.float16:  # in which a sum over the tokens might overflow
        a, b = a.float(), b.float()
    (out.add_ if adds else out.copy_)(a @ b)


def _scaled(x: Tensor, factor: Tensor, dtype: torch.dtype) -> Tensor:
    """In one pass, and rounded once. PyTorch is slow to multiply tensors of two types."""
    if x.dtype is dtype:
        rows = torch.arange(len(x), dtype=torch.int32, device=x.device)[:, None]
        result: Tensor = sum_rows(x, rows, factor.expand(len(x), 1), None)
        return result
    return torch.mul(x, factor, out=x.new_empty(x.shape, dtype=dtype))


def _compute_finished(
    grad_weight: Tensor, x: Tensor, labels: Tensor, own: Tensor, factor: Tensor
) -> Tensor:
    """Adds each token times `own` to its label's row, and scales all rows."""
    result, words = _scaled(grad_weight, factor, x.dtype), labels[:, 0]
    tokens = torch.arange(len(x), device=x.device)
    # The tokens of one label meet in the row of the first of them.
    firsts = words.new_empty(len(result)).scatter_reduce_(
        0, words, tokens, "amin", include_self=False
    )[words]
    rows = grad_weight[words].to(own.dtype)
    _add_rows(rows, firsts, x * own)
    result[words] = _scaled(rows, factor, x.dtype)[firsts]
    return result


# An operator, since the compiler would add the rows by atomics.
_finished = define(
    "finish_head_gradient(Tensor grad_weight, Tensor x, Tensor labels, Tensor own, "
    "Tensor factor) -> Tensor",
    _compute_finished,
    lambda grad_weight, x, *_: x.new_empty(grad_weight.shape),
)


def _add_rows(target: Tensor, indices: Tensor, rows: Tensor) -> None:
    """By whichever of PyTorch's two ways is repeatable on the device."""
    if target.is_cuda:
        target.index_put_((indices,), rows, accumulate=True)
    else:
        target.index_add_(0, indices, rows)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.needs, ctx.waits = inputs[4:6], inputs[6]
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[2:])
    ctx.save_for_backward(*inputs[:4], output[0], *output[2:])


def _differentiate(ctx: Any, of_losses: Tensor | None, of_sum: Tensor | None, *_: Any) -> Gradients:
    x, weight, labels, factors, losses, grad_x, grad_weight = ctx.saved_tensors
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
        grad_x, grad_weight = _cross_entropy(x, weight, labels, factors, *needs, ctx.waits)[2:]
    own = factors * (-losses).expm1()
    grad_x = (grad_x * of_sum).to(x.dtype) if needs[0] else None
    grad_weight = _finished(grad_weight, x, labels, own, of_sum) if needs[1] else None
    return grad_x, grad_weight, *[None] * 5


def _differentiable_gradients(
    x: Tensor, weight: Tensor, labels: Tensor, factors: Tensor
) -> tuple[Tensor, Tensor]:
    chances = functional.linear(x, weight).to(factors.dtype).softmax(1)
    of_logits = (chances.scatter_add(1, labels, -torch.ones_like(factors)) * factors).to(x.dtype)
    return of_logits @ weight, of_logits.mT @ x


# Labels and factors are columns. Gives each token's loss, which is 0 where its factor is; their sum
# by the factors; and that sum's gradients, of which the weight's lacks the labels' own terms.
# Unless it `waits` for the compiler, PyTorch meanwhile computes the products.
_cross_entropy = define(
    "linear_cross_entropy(Tensor x, Tensor weight, Tensor labels, Tensor factors, bool needs_x, "
    "bool needs_weight, bool waits) -> (Tensor, Tensor, Tensor, Tensor)",
    _compute,
    _trace,
    _save,
    _differentiate,
)


@register_flop_formula(torch.ops.tegula.linear_cross_entropy)  # type: ignore[misc, unused-ignore]
def _count(x: torch.Size, weight: torch.Size, *rest: Any, **_: Any) -> int:
    return int(2 * x.numel() * weight[0] * (1 + rest[2] + rest[3]))


def _check(x: Tensor, weight: Tensor, labels: Tensor, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction is {reduction!r}; it must be "mean", "sum" or "none".')
    if x.dtype not in TYPES or weight.dtype is not x.dtype:
        raise TypeError(
            f"x is of {x.dtype} and weight of {weight.dtype}; they must have one type: float16, "
            "bfloat16, float32 or float64."
        )
    if labels.is_floating_point() or labels.is_complex() or labels.dtype is torch.bool:
        raise TypeError(f"labels is of {labels.dtype}; it must hold integers.")
    if weight.ndim != 2 or len(weight) == 0 or x.shape != (*labels.shape, weight.shape[1]):
        raise ValueError(
            f"x is {tuple(x.shape)}, weight is {tuple(weight.shape)} and labels is "
            f"{tuple(labels.shape)}; they must be (..., width), (words, width) and (...)."
        )
    if not x.device == weight.device == labels.device:
        raise ValueError(
            f"x is on {x.device}, weight on {weight.device} and labels on {labels.device}; they "
            "must be on one device."
        )


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """The cross-entropy of the logits `x @ weight.T`, with gradients, without holding them all.

    `x` is (..., width), `weight` is (words, width), and `labels` has x's leading dimensions. The
    result is of float32, or of float64 for such inputs.
    """
    for name, tensor in (("x", x), ("weight", weight), ("labels", labels)):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is of type {type(tensor).__name__}; it must be a tensor.")
    return loss_of(x, weight, labels, ignore_index, reduction, waits=True)


def loss_of(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    reduction: Reduction,
    *,
    waits: bool,
) -> Tensor:
    x, weight = autocast(x), autocast(weight)
    _check(x, weight, labels, reduction)
    rows, column = x.reshape(labels.numel(), weight.shape[1]), labels.reshape(-1, 1).long()
    if is_transformed() or type(x) in SHARDED_CLASSES or type(weight) in SHARDED_CLASSES:
        logits = functional.linear(rows, weight).to(wide_type(x))
        loss = functional.cross_entropy(
            logits, column[:, 0], ignore_index=ignore_index, reduction=reduction
        )
        return loss.view(labels.shape) if reduction == "none" else loss
    counts = column != ignore_index
    column = column * counts
    torch._assert_async(
        ((column >= 0) & (column < len(weight))).all(),
        "a label is neither ignore_index nor the number of one of the weight's rows.",
    )
    sums_gradients = torch.is_grad_enabled() and reduction != "none"
    needs = sums_gradients and x.requires_grad, sums_gradients and weight.requires_grad
    losses, total = _cross_entropy(rows, weight, column, counts.to(wide_type(x)), *needs, waits)[:2]
    if reduction == "none":
        return losses.view(labels.shape).clone()  # type: ignore[no-any-return, unused-ignore]
    # With no label at all, the mean is NaN and its gradients are 0, as PyTorch's are.
    count = counts.sum()
    result: Tensor = total if reduction == "sum" else total / count.clamp(min=1) + 0 / count
    return result
