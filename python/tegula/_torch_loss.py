"""`linear_cross_entropy`: its arguments, ignored labels and reductions."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from tegula._loss_operator import cross_entropy
from tegula._torch_autocast import autocast
from tegula._torch_products import wide_type
from tegula._torch_rule import SHARDED_CLASSES, TYPES, is_transformed

Reduction = Literal["mean", "sum", "none"]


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
    if weight.ndim != 2 or weight.shape[0] == 0 or x.shape != (*labels.shape, weight.shape[1]):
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
    column, factors = column * counts, counts.to(wide_type(x))
    torch._assert_async(
        (column.clamp(0, weight.shape[0] - 1) == column).all(),
        "a label is neither ignore_index nor the number of one of the weight's rows.",
    )
    sums_gradients = torch.is_grad_enabled() and reduction != "none"
    needs = sums_gradients and x.requires_grad, sums_gradients and weight.requires_grad
    total, losses = cross_entropy(rows, weight, column, factors, *needs, waits)[:2]
    if reduction == "none":
        return losses.view(labels.shape).clone()  # type: ignore[no-any-return, unused-ignore]
    result: Tensor = total if reduction == "sum" else _mean(total, factors.sum())
    return result


def _mean(total: Tensor, count: Tensor) -> Tensor:
    """With no label at all, it is NaN and its gradients are 0, as PyTorch's are."""
    return total / count.clamp(min=1) + (count / count - 1)
