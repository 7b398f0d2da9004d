"""Matrix multiplication on GPUs, for NumPy, PyTorch, CuPy and JAX arrays.

`tegula.torch` has the differentiable product and the layers for PyTorch models.
"""

from tegula import _native
from tegula._product import TuneResult, explain, matmul, tune, warm

__all__ = ["TuneResult", "explain", "matmul", "tune", "warm"]
__version__: str = _native.version
