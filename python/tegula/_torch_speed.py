"""The one rule for where Tegula is expected to be faster than PyTorch, with its figures."""

import functools
import math
import os
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tegula._torch_autocast import autocast_type
from tegula._torch_products import pytorch_uses_tf32

# The cards that docs/performance.md covers, and about what they do in a microsecond.
MEASURED_CARDS = ("H100", "H200")
_MULTIPLY_ADDS_PER_US = 350_000_000  # of 16-bit numbers
_BYTES_PER_US = 4_000_000

# Tegula's steps in Python cost a slow host up to 100 us more than PyTorch's, and such a host needs
# a millisecond for a layer of Llama. Unless a product keeps the GPU busy for a good part of that,
# the GPU waits for the host. `bench/models.py --shortest-product-us` tries other limits.
SHORTEST_PRODUCT_US = 300
# These count as so many times as long. PyTorch takes 14 and 4 times as long over them, and since
# Tegula saves most of that, they pay sooner.
_FLOAT32_WEIGHT = 40
_UNALIGNED_WEIGHT = 12
_ALIGNMENT = 8  # of 16-bit numbers
# An MLP in training counts its three products, since its backward pass costs the host no more
# than the stock one.
MLP_TRAINING_WEIGHT = 3
# A plain product that PyTorch is good at gains little, and its backward pass is in Python.
_PLAIN_TRAINING_WEIGHT = 0.1

_is_compiling = torch.compiler.is_dynamo_compiling  # other compilers have tensors of other classes
raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # in builds with CUDA


def short_input_size(rows: int, columns: int) -> int:
    """Below so many elements of input, `pays` refuses such a layer with no precision of its own."""
    if 2 * MLP_TRAINING_WEIGHT * rows * columns >= SHORTEST_PRODUCT_US * _BYTES_PER_US:
        return 0
    weight = _UNALIGNED_WEIGHT if (rows | columns) % _ALIGNMENT else 1
    return SHORTEST_PRODUCT_US * _MULTIPLY_ADDS_PER_US // max(columns * weight, 1)


def is_surely_short(x: Any, size: int) -> bool:
    """A model that is bound by the host feels each step of this, at every layer."""
    return (
        not _is_compiling()
        and type(x) is Tensor
        and (x.numel() < size) is True  # a tracer's sizes are tensors
        and x.is_cuda
        and not (raw_stream(-1) and is_capturing())
    )


def pays(
    x: Tensor,
    weight: Tensor,
    column_axis: int,
    precision: str | None,
    weights: float = 1,
    is_fused: bool = False,
) -> bool:
    """Whether to offer Tegula the product of `x` with that many weights of this kind.

    It is asked first, since a model that is bound by the host feels every microsecond. So the
    arguments may be anything that a layer is given.
    """
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor)) or weight.ndim < 2:
        return False
    if torch.jit.is_tracing():  # whose sizes are tensors
        return False
    if x.is_cuda and (is_bound_by_host(x, weight, column_axis, weights) or is_padded(weight)):
        return False
    is_plain = x.is_cuda and not is_fused and suits_pytorch(weight)
    trains = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    if is_plain and trains and is_bound_by_host(x, weight, column_axis, _PLAIN_TRAINING_WEIGHT):
        return False
    return bool(has_no_objection(x.device, autocast_type(weight), precision, is_fused))


def is_bound_by_host(x: Tensor, weight: Tensor, column_axis: int, weights: float) -> bool:
    shortest = SHORTEST_PRODUCT_US / weights
    multiply_adds = x.numel() * weight.shape[column_axis] * _weight_of_kind(weight)
    computes_long = multiply_adds >= int(shortest * _MULTIPLY_ADDS_PER_US)
    reads_long = weight.numel() * weight.element_size() >= int(shortest * _BYTES_PER_US)
    if torch.compiler.is_compiling():
        # A test of a dynamic size would have the model compiled again for each outcome.
        return not (statically_known_true(computes_long) or statically_known_true(reads_long))
    if type(computes_long) is not bool:  # it is symbolic
        return True
    # The replay of a graph costs the host nothing.
    return not (computes_long or reads_long or is_capturing())


def is_padded(weight: Tensor) -> bool:
    """Inductor pads unaligned operands in the kernels that write them, often beating a repack."""
    return bool(torch.compiler.is_compiling()) and _weight_of_kind(weight) == _UNALIGNED_WEIGHT


def least_rows(weight: Tensor, weights: int) -> int:
    """The fewest rows of `x` that are not bound by the host."""
    elements: int = max(weight.numel() * weights, 1)
    if elements * weight.element_size() >= SHORTEST_PRODUCT_US * _BYTES_PER_US:
        return 1
    return math.ceil(
        SHORTEST_PRODUCT_US * _MULTIPLY_ADDS_PER_US / elements / _weight_of_kind(weight)
    )


def suits_pytorch(weight: Tensor) -> bool:
    return _weight_of_kind(weight) == 1


def _weight_of_kind(weight: Tensor) -> int:
    if autocast_type(weight) is torch.float32:
        return _FLOAT32_WEIGHT
    rests = (extent % _ALIGNMENT != 0 for extent in weight.shape[-2:])
    return _UNALIGNED_WEIGHT if any(map(statically_known_true, rests)) else 1


def is_capturing() -> bool:
    """The driver is slow to ask, and the default stream cannot be captured."""
    return bool(
        torch.cuda.is_initialized() and raw_stream(-1) and torch._C._cuda_isCurrentStreamCapturing()
    )


def is_emulated() -> bool:
    """Whether kernels run for tensors on the CPU."""
    return os.environ.get("TEGULA_DEVICE", "").startswith("emulated")


def objection(
    device: torch.device, dtype: torch.dtype, precision: str | None, is_fused: bool
) -> str | None:
    """Why PyTorch keeps such products whatever their size, or None."""
    if device.type == "cpu":
        return None if is_emulated() else "it is on the CPU, and TEGULA_DEVICE names no emulator"
    if device.type != "cuda":
        return f"it is on the device {device.type}"
    card = _card_name(device.index)
    if not is_fused and not any(measured in card for measured in MEASURED_CARDS):
        return f"Tegula's speed was not measured on {card}"
    if dtype is torch.float64:
        return "Tegula is no faster in float64"
    if dtype is torch.float32 and pytorch_uses_tf32():
        return "PyTorch is set to TF32, in which Tegula is no faster"
    if dtype is torch.float32 and precision is None:
        return 'Tegula is no faster in float32, unless patch is given precision="tf32x3"'
    return None


@torch.compiler.assume_constant_result  # type: ignore[misc, unused-ignore]
def has_no_objection(
    device: torch.device, dtype: torch.dtype, precision: str | None, is_fused: bool
) -> bool:
    return objection(device, dtype, precision, is_fused) is None


@functools.cache
def _card_name(index: int) -> str:
    # A fake tensor may name a GPU that is not here.
    is_here = index < torch.cuda.device_count()
    return str(torch.cuda.get_device_name(index)) if is_here else "an absent GPU"
