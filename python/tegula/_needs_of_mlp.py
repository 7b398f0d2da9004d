"""The kernels with which a gated MLP trains. It follows _torch_mlp and _mlp_gradients."""

from typing import Any

from torch import Tensor

from tegula import _mlp_gradients, _torch_mlp
from tegula._mlp import Mlp
from tegula._needs import Needs, blank
from tegula._torch_products import result_like


def add_mlp_training(needs: Needs, mlp: Mlp, rows: int) -> None:
    def run(a: Tensor, b: Tensor, **keywords: Any) -> Tensor:
        # A term that is not read. It tells the device where no weight takes part.
        here = {"c": mlp.down[(0,) * (mlp.down.ndim - 2)][:1, :1]}
        needs.product(a, b, **{**here, "precision": mlp.precision, **keywords})
        return result_like(a, b, keywords.get("offsets"))

    def multiply(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
        return run(a, b, offsets=offsets)

    x = blank(rows, mlp.first.shape[-1], dtype=mlp.first.dtype)
    y, sums, hidden = _torch_mlp.forward(run, x, *mlp)
    _mlp_gradients.gate_gradient(run, y, sums, *mlp[2:])
    if mlp.up is None:
        multiply(sums, mlp.first, mlp.offsets)
    else:
        _mlp_gradients.input_gradient(run, sums, mlp.first, mlp.up, mlp.precision)
    for grad, a in (y, hidden), (sums.chunk(len(mlp.firsts()), 1)[0], x):
        _mlp_gradients.gradient_of_weight(multiply, grad, a, mlp.offsets, mlp.first.stride(-1) != 1)
