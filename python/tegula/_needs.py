"""What `warm` has to compile for a layer."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tegula import _native, _torch_packed
from tegula._background import SmallKernel
from tegula._planning import description_of
from tegula._torch_routing import sum_kernel
from tegula._weights import PackedWeights


def blank(*shape: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


@dataclass
class Needs:
    """The planner may choose another kernel at any number of rows, so each is asked for."""

    products: list[_native.Product] = field(default_factory=list)
    small_kernels: dict[Hashable, SmallKernel] = field(default_factory=dict)

    def product(self, a: Tensor, b: Any, **keywords: Any) -> None:
        self.products.append(description_of(a, b, keywords))

    def sum_of_rows(self, row: Tensor, terms: int, weight_type: torch.dtype | None) -> None:
        """Of rows with the type, the length and the device of this one."""
        x = row.new_empty(2, len(row))
        indices = row.new_empty(2, terms, dtype=torch.int32)
        weights = None if weight_type is None else indices.to(weight_type)
        key = x.device, x.dtype, x.stride(0) * x.element_size() % 16 == 0, terms == 1, weight_type
        self.small_kernels[key] = sum_kernel(x, indices, weights)

    def unpacking(self, weights: PackedWeights) -> None:
        """For a backward pass, and for PyTorch to stand in with."""
        data, kind, dtype = weights.data, weights._kind, weights.dtype
        self.small_kernels[data.device, dtype, kind[:-2]] = SmallKernel(
            partial(_torch_packed.first_row, data, kind, dtype)
        )
