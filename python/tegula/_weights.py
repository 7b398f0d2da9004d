"""Weights of 4 or 8 bits, packed for products with float16 or bfloat16 activations."""

from __future__ import annotations

import copy
import numbers
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from tegula import _native
from tegula._frameworks import Framework, framework_of, type_name

Format = Literal["int4", "int8", "e4m3", "mxfp4", "nvfp4"]
Kind = tuple[int, ...]  # see _native.Array.packed

# In the order of the library's enumerations.
_FORMATS = "none", "int4", "int8", "e4m3", "mxfp4", "nvfp4"
_SCALE_TYPES = "float16", "bfloat16", "float32"


class Parts(NamedTuple):
    """The arguments of `pack`, in its order."""

    codes: Any
    scales: Any
    format: Format
    zeros: Any = None
    global_scale: Any = None


class PackedWeights:
    """K x N weights, or a stack of them, which `quantize` and `pack` make.

    They take the place of `b`, `gate` or `up` in a product. `data` is an array of bytes, in an
    order that may change between releases, so a pickle holds the codes and scales instead.
    """

    __array_ufunc__ = None  # makes NumPy and CuPy leave `a @ weights` to this class
    __array_priority__ = 1000

    def __init__(self, data: Any, kind: Kind, dtype: Any) -> None:
        self.data = data
        self._kind = kind
        self.dtype = dtype  # which `dequantize` gives by default

    @property
    def format(self) -> Format:
        return _FORMATS[self._kind[0]]  # type: ignore[return-value]

    @property
    def group_size(self) -> int | None:
        """None if each column has one scale."""
        return self._kind[1] or None

    @property
    def has_zeros(self) -> bool:
        return bool(self._kind[3])

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.data.shape[:-1], *self._kind[-2:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes)

    @property
    def device(self) -> Any:
        return self.data.device

    @property
    def _scale_type(self) -> str:
        return "uint8" if self.format.endswith("fp4") else _SCALE_TYPES[self._kind[2]]

    def to(self, device: Any) -> PackedWeights:
        """The same weights on a device of PyTorch's."""
        moved = self.data.to(device=device)
        return PackedWeights(moved, self._kind, self.dtype)

    def dequantize(self, dtype: Any = None) -> Any:
        """The weights as an array of a floating-point type, each rounded once."""
        framework = framework_of("the weights", self.data)
        dtype = self.dtype if dtype is None else framework.dtype(dtype)
        out = framework.empty(self.data, list(self.shape), dtype)
        self._dequantize_into(out, 0)
        return out

    def unpack(self) -> Parts:
        """What `pack` would make them from. The scales of FP4 are bytes."""
        framework = framework_of("the weights", self.data)
        *stack, k, n = self.shape

        def part(rows: int, name: str) -> Any:
            return framework.empty(self.data, [*stack, rows, n], framework.dtype(name))

        groups = 1 if self.group_size is None else -(-k // self.group_size)
        codes = part(k, "uint8")
        scales = part(groups, self._scale_type)
        zeros = part(groups, "uint8") if self.has_zeros else None
        factors = part(1, "float32") if self.format == "nvfp4" else None
        _native.unpack(
            self._view(framework.view, "the weights"),
            framework.view_new(codes),
            framework.view_new(scales),
            None if zeros is None else framework.view_new(zeros),
            None if factors is None else framework.view_new(factors),
            framework.current_stream(codes),
        )
        framework.finish(codes)
        return Parts(codes, scales, self.format, zeros, factors)

    def __getitem__(self, index: int | slice) -> PackedWeights:
        """One matrix of a stack, or a run of them."""
        is_index = isinstance(index, numbers.Integral | slice) and not isinstance(index, bool)
        if self.ndim != 3 or not is_index:
            raise TypeError("only a stack of packed weights has an index: an integer or a slice.")
        data = self.data[index]
        # A kernel cannot step backwards through a stack.
        is_reversed = isinstance(index, slice) and (index.step or 1) < 0
        return PackedWeights(data.copy() if is_reversed else data, self._kind, self.dtype)

    def __rmatmul__(self, a: Any) -> Any:
        from tegula._product import matmul

        return matmul(a, self)

    def __repr__(self) -> str:
        groups = f"group_size={self.group_size}, has_zeros={self.has_zeros}"
        return f"PackedWeights({self.shape}, {self.format!r}, {groups})"

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (*self.unpack(), self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> PackedWeights:
        return PackedWeights(copy.deepcopy(self.data, memo), self._kind, self.dtype)

    def _view(self, view: Callable[[str, Any], _native.Array], name: str) -> _native.Array:
        return view(name, self.data).packed(self._kind)

    def _dequantize_into(self, out: Any, first_row: int) -> None:
        framework = framework_of("the weights", self.data)
        framework.check_call()
        weights = self._view(framework.view, "the weights")
        stream = framework.current_stream(out)
        _native.dequantize(weights, framework.view_new(out), first_row, stream)
        framework.finish(out)


def restored(*arguments: Any) -> PackedWeights:
    """Pickles name this function, and give it a Parts' fields and the type."""
    weights = pack(*arguments[:-1])
    weights.dtype = arguments[-1]
    return weights


def common_kind(*kinds: Kind) -> Kind | None:
    """One that describes them all, if they differ at most in whether their scales are modest."""
    first = kinds[0]
    if any(kind[:4] != first[:4] or kind[5:] != first[5:] for kind in kinds):
        return None
    return (*first[:4], min(kind[4] for kind in kinds), *first[5:])


def format_number(format: str) -> int:
    if not isinstance(format, str) or format not in _FORMATS[1:]:
        raise ValueError(f"format is {format!r}; it must be one of {', '.join(_FORMATS[1:])}.")
    return _FORMATS.index(format)


def _made(framework: Framework, like: Any, dtype: Any, make: Callable[..., Any]) -> PackedWeights:
    """`make` is given the stream and an allocator, whose first array is the result."""
    arrays: list[Any] = []

    def allocate(size: int) -> _native.Array:
        arrays.append(framework.empty(like, [size], framework.dtype("uint8")))
        return framework.view_new(arrays[-1])

    framework.check_call()
    kind = tuple(make(framework.current_stream(like), allocate))
    shape = [*like.shape[:-2], _native.packed_bytes(kind)]
    # Empty weights were given a byte, so that they have an address.
    data = arrays[0][:0] if 0 in shape else arrays[0]
    return PackedWeights(data.reshape(shape), kind, dtype)


def quantize(
    b: Any,
    format: Format,
    group_size: int | Literal["default"] | None = "default",
    *,
    zeros: bool = False,
) -> PackedWeights:
    """Rounds K x N weights, or a stack of them, to the nearest values of a format.

    Args:
        group_size: how much of K shares a scale: 16, 32, 64, 128, or None for all of it. By default
            128; but mxfp4 always has 32, and nvfp4 16.
        zeros: gives each group of int4 or int8 a zero point, which suits lopsided weights.
    """
    framework, number = framework_of("b", b), format_number(format)
    if group_size is None or group_size == -1:
        size = 0
    elif group_size == "default":
        size = None
    elif (
        isinstance(group_size, numbers.Integral)
        and 0 < (size := operator.index(group_size)) < 2**31
    ):
        size = 0 if size > 128 and b.ndim > 1 and size == b.shape[-2] else size
    else:
        raise ValueError(f"group_size is {group_size!r}; it must be 16, 32, 64, 128 or None.")
    with framework.without_gradients():
        view = framework.view("b", b)
        return _made(
            framework,
            b,
            b.dtype,
            lambda *rest: _native.quantize(view, number, size, bool(zeros), *rest),
        )


def pack(
    codes: Any, scales: Any, format: Format, zeros: Any = None, global_scale: Any = None
) -> PackedWeights:
    """Packs weights that are quantised already, on the device where they are.

    Args:
        codes: K x N of uint8, or a stack of them, with one unsigned code in each byte.
        scales: ceil(K / group size) x N, or N for one in each column. They are floats; for mxfp4
            and nvfp4 they may also be uint8, with the bits of an e8m0 or an e4m3. For a stack,
            they are a stack of either.
        zeros: for int4 and int8, like `scales` but of uint8. Without them the middle code is 0.
        global_scale: for nvfp4, a factor for all, for each matrix of a stack, or for each column.
    """
    framework, number = framework_of("codes", codes), format_number(format)
    framework_of("scales", scales)
    if type_name(scales.dtype) == "float8_e8m0fnu":
        scales = scales.view(framework.dtype("uint8"))
    if isinstance(global_scale, numbers.Real):
        global_scale = framework.filled(codes, float(global_scale))
    elif global_scale is not None:
        framework_of("global_scale", global_scale)
        is_for_each_matrix = codes.ndim == 3 and tuple(global_scale.shape) == codes.shape[:1]
        if is_for_each_matrix and codes.shape[0] == codes.shape[2] > 1:
            raise ValueError(
                f"global_scale has {codes.shape[0]} factors, and there are as many matrices as "
                "columns. Reshape it to (-1, 1, 1) for the first, or to (1, 1, -1) for the second."
            )
        if global_scale.ndim == 0 or is_for_each_matrix:
            global_scale = global_scale.reshape(-1, 1, 1)

    def view(name: str, part: Any) -> Any:
        if part is None:
            return None
        rank = getattr(part, "ndim", None)
        if rank == 2 and codes.ndim == 3 and part.shape[0] not in (1, codes.shape[0]):
            raise ValueError(
                f"{name} is {tuple(part.shape)}, but codes is {tuple(codes.shape)}. It must have "
                "a row for each matrix, or three dimensions."
            )
        is_by_column = rank == 1 or (rank == 2 and codes.ndim == 3)
        return framework.view(name, part[..., None, :] if is_by_column else part)

    is_wide = scales.dtype.itemsize > 1 and not format.endswith("fp4")
    with framework.without_gradients():
        parts = framework.view("codes", codes), view("scales", scales), view("zeros", zeros)
        factors = view("global_scale", global_scale)
        return _made(
            framework,
            codes,
            scales.dtype if is_wide else framework.dtype("float32"),
            lambda *rest: _native.pack(*parts, factors, number, *rest),
        )


def dequantize(weights: PackedWeights, dtype: Any = None) -> Any:
    """The same as `weights.dequantize(dtype)`."""
    if not isinstance(weights, PackedWeights):
        raise TypeError(f"weights is of type {type(weights).__name__}; it must be PackedWeights.")
    return weights.dequantize(dtype)
