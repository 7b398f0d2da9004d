"""Times `tegula.grouped_matmul` against `torch._grouped_mm` on a GPU, in bf16.

Needs the tegula package and PyTorch. Both allocate their result, and both are checked first.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import tegula
import torch
from graph_race import copies_for, race
from torch import Tensor

Product = Callable[[Tensor, Tensor, Tensor], Tensor]
Operands = tuple[Tensor, Tensor, Tensor]

CONTENDERS: dict[str, Product] = {"PyTorch": torch._grouped_mm, "Tegula": tegula.grouped_matmul}


@dataclass(frozen=True)
class Case:
    experts: int
    m: int  # of all experts together
    n: int
    k: int
    b_layout: str  # "col" is that of a stack of torch.nn.Linear weights

    def operands(self) -> Operands:
        """Each row goes to a random expert, and some experts are several times as popular."""
        popularity = (0.5 * torch.randn(self.experts)).exp()
        choices = popularity.multinomial(self.m, replacement=True)
        offsets = choices.bincount(minlength=self.experts).cumsum(0).int()
        a = torch.randn(self.m, self.k, dtype=torch.bfloat16)
        b = torch.randn(self.experts, self.n, self.k, dtype=torch.bfloat16).mT
        return a, b if self.b_layout == "col" else b.contiguous(), offsets


def check(name: str, a: Tensor, b: Tensor, offsets: Tensor) -> None:
    """Against f32: within the rounding to bf16, and a little for the order of the sum."""
    # The allocator hands this memory to the result.
    torch.full((len(a), b.shape[-1]), math.nan, dtype=a.dtype)
    result = CONTENDERS[name](a, b, offsets)
    ends = offsets.tolist()
    for start, end, weights in zip([0, *ends[:-1]], ends, b, strict=True):
        exact = a[start:end].float() @ weights.float()
        bound = exact.abs() * 2**-8 + a.shape[1] * 2**-20
        if not ((result[start:end] - exact).abs() <= bound).all():
            sys.exit(f"{name} is wrong in rows {start} to {end}.")


def report(case: Case) -> None:
    torch.manual_seed(0)
    a, b, offsets = case.operands()
    for name in CONTENDERS:
        check(name, a, b, offsets)
    copies = [(a.clone(), b.clone(), offsets) for _ in copies_for(a.nbytes + b.nbytes)]
    stock, ours = race(
        {
            name: [partial(product, *operands) for operands in copies]
            for name, product in CONTENDERS.items()
        }
    ).values()
    sizes = offsets.diff(prepend=offsets.new_zeros(1))
    print(
        f"{case.experts} experts of {sizes.min()} to {sizes.max()} rows, "
        f"{case.m}x{case.n}x{case.k}, b {case.b_layout}-major: PyTorch {stock:.1f} us, "
        f"Tegula {ours:.1f} us ({2e-6 * case.m * case.n * case.k / ours:.0f} TFLOP/s), "
        f"{stock / ours:.3f}x"
    )


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    torch.set_default_device("cuda")
    for layout in ("col", "row"):
        report(Case(128, 32768, 1536, 2048, layout))
        report(Case(8, 8192, 4096, 14336, layout))
