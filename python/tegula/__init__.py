"""Matrix multiplication on GPUs, for NumPy, PyTorch, CuPy and JAX arrays.

`tegula.epilogue` has the functions that fuse into a product. `tegula.torch` has the differentiable
products and the layers for PyTorch models.
"""

from tegula import _native, epilogue
from tegula._kernels import Kernel, TileKernel
from tegula._planning import TuneResult, explain, tune, warm
from tegula._product import gated_matmul, grouped_matmul, matmul
from tegula._weights import PackedWeights, dequantize, pack, quantize

__all__ = [
    "Kernel",
    "PackedWeights",
    "TileKernel",
    "TuneResult",
    "dequantize",
    "epilogue",
    "explain",
    "gated_matmul",
    "grouped_matmul",
    "matmul",
    "pack",
    "quantize",
    "tune",
    "warm",
]
__version__: str = _native.version
