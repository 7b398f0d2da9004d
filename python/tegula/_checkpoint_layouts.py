"""The layouts in which checkpoints store one quantised matrix, with K inputs and N outputs.

Each reads its tensors into the arguments of `pack`, and writes codes back. Nothing is guessed: what
a layout does not fix, or its configuration does not state, is refused.
"""

import copy
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tegula._weights import Format, Parts

_FLOATS = torch.float16, torch.bfloat16, torch.float32
_BYTES = (torch.uint8,)
_WORDS = (torch.int32,)
_INTEGERS = torch.int32, torch.int64
_GROUP_SIZES = 128, 64, 32, 16
_AWQ_FIELDS = [0, 4, 1, 5, 2, 6, 3, 7]  # of a word, for each of its eight outputs


@dataclass
class Matrix:
    """The tensors of one layer, by what follows its name."""

    name: str
    tensors: Mapping[str, Tensor]
    k: int
    n: int

    def refusal(self, key: str, cause: str) -> ValueError:
        separator = "" if self.name.endswith("_") else "."
        return ValueError(f"{self.name}{separator}{key} {cause}.")

    def get(self, key: str, types: Sequence[torch.dtype], *shapes: Sequence[int]) -> Tensor:
        if key not in self.tensors:
            raise self.refusal(key, "is missing from the checkpoint")
        tensor = self.tensors[key]
        if tensor.dtype not in types:
            raise self.refusal(
                key, f"is of {tensor.dtype}; it must be of {' or '.join(map(str, types))}"
            )
        if tensor.shape not in map(tuple, shapes):
            wanted = " or ".join(dict.fromkeys(str(tuple(shape)) for shape in shapes))
            layer = f"for {self.k} inputs and {self.n} outputs"
            raise self.refusal(key, f"is {tuple(tensor.shape)}; {layer} it must be {wanted}")
        return tensor

    def groups(self, size: int) -> int:
        return -(-self.k // size) if size > 0 else 1


def _reinterpreted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`contiguous` would leave the stride of a last dimension of 1, which `view` refuses."""
    return tensor.clone(memory_format=torch.contiguous_format).view(dtype)


def _fields(words: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` of each row's stream of fields, the least significant first."""
    data = _reinterpreted(words, torch.uint8)
    return (data if bits == 8 else torch.stack((data & 15, data >> 4), -1).flatten(-2))[..., :count]


def _words(codes: Tensor, bits: int, dtype: torch.dtype) -> Tensor:
    per_word = 8 * dtype.itemsize // bits
    codes = torch.nn.functional.pad(codes, (0, -codes.shape[-1] % per_word))
    return _reinterpreted(codes if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4, dtype)


def _word_count(count: int, bits: int) -> int:
    return -(-count * bits // 32)


def _in_groups(
    matrix: Matrix,
    size: int,
    index_key: str,
    codes: Tensor,
    scales: Tensor,
    format: Format,
    zeros: Tensor | None,
) -> tuple[Parts, Tensor | None]:
    """Sorts K by group where there is activation order, and cuts groups that are too large."""
    order = None
    if index_key in matrix.tensors and len(scales) > 1:
        index = matrix.get(index_key, _INTEGERS, [matrix.k]).long()
        plain = torch.arange(matrix.k, device=index.device) // size
        if not index.equal(plain):
            order = index.argsort(stable=True)
            if not index[order].equal(plain):
                raise matrix.refusal(index_key, f"does not put {size} inputs in each group")
            codes = codes[order]
    if zeros is not None and bool((zeros == (8 if format == "int4" else 128)).all()):
        zeros = None
    if len(scales) > 1 and size not in _GROUP_SIZES:
        part = math.gcd(size, _GROUP_SIZES[0])
        if part not in _GROUP_SIZES:
            raise ValueError(f"{matrix.name} has groups of {size}; Tegula takes multiples of 16.")
        rows = torch.arange(matrix.groups(part), device=scales.device) * part // size
        scales, zeros = scales[rows], None if zeros is None else zeros[rows]
    return Parts(codes, scales, format, zeros), order


class Layout(ABC):
    # The last parts of the names of a layer's tensors. One of `marks` says that it is quantised.
    suffixes: tuple[str, ...]
    marks: tuple[str, ...]

    def of_layer(self, names: Sequence[str], kind: type) -> "Layout":
        """A model may mix schemes. The names are the layer's in the checkpoint and the model."""
        return self

    @abstractmethod
    def read(self, matrix: Matrix) -> tuple[Parts, Tensor | None]:
        """The parts, and the order of the inputs if that is not their own."""

    @abstractmethod
    def codes_key(self, keys: Sequence[str]) -> str: ...

    @abstractmethod
    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        """The stored tensor of that type."""


def _bits_of(format: Format) -> int:
    return 4 if format.endswith("4") else 8


def _stated(config: Mapping[str, Any], method: str, *keys: str) -> Any:
    for key in keys:
        if config.get(key) is not None:
            return config[key]
    raise ValueError(f"the {method} configuration does not state {keys[0]}.")


class Gptq(Layout):
    suffixes = "qweight", "qzeros", "scales", "g_idx"
    marks = "qweight", "qzeros"

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.bits, self.size = (
            _stated(config, "GPTQ", "bits"),
            _stated(config, "GPTQ", "group_size"),
        )
        self.is_symmetric, self.has_order = (
            config.get("sym"),
            config.get("desc_act") and not config.get("static_groups"),
        )
        stated = {config[key] for key in ("checkpoint_format", "format") if config.get(key)}
        self.version = " and ".join(sorted(stated)) or (
            "marlin" if config.get("is_marlin_format") else "gptq"
        )
        self.config = config

    def of_layer(self, names: Sequence[str], kind: type) -> Layout:
        # GPTQModel lists the layers that differ, and with "-:" those that hold floats.
        for pattern, changes in (self.config.get("dynamic") or {}).items():
            if any(re.match(pattern.removeprefix("+:"), name) for name in names):
                return layout_of({**self.config, **(changes or {})})
        return self

    def read(self, matrix: Matrix) -> tuple[Parts, Tensor | None]:
        if self.version not in ("gptq", "gptq_v2"):
            raise matrix.refusal(
                "qweight", f"is in the format {self.version}; Tegula reads gptq and gptq_v2"
            )
        bits, k, n, groups = self.bits, matrix.k, matrix.n, matrix.groups(self.size)
        if bits not in (4, 8):
            raise matrix.refusal("qweight", f"has codes of {bits} bits; Tegula takes 4 and 8")
        codes = _fields(matrix.get("qweight", _WORDS, [_word_count(k, bits), n]).T, bits, k).T
        zeros = _fields(matrix.get("qzeros", _WORDS, [groups, _word_count(n, bits)]), bits, n)
        if self.version == "gptq":
            if bool((zeros == 2**bits - 1).any()):
                raise matrix.refusal(
                    "qzeros",
                    "has an ambiguous zero point. Version 1 of GPTQ stores each less 1, and its "
                    "writers disagree on a 0. Convert the checkpoint to gptq_v2 with the "
                    "tool that made it",
                )
            zeros = zeros + 1
        if self.is_symmetric and bool((zeros != 2 ** (bits - 1)).any()):
            cause = f"is ambiguous: it is said to be symmetric and in the format {self.version}"
            raise matrix.refusal(
                "qzeros", f"{cause}, but its zero points are then not the middle code"
            )
        if self.has_order and groups > 1:
            matrix.get("g_idx", _INTEGERS, [k])
        scales = matrix.get("scales", _FLOATS, [groups, n])
        return _in_groups(
            matrix, self.size, "g_idx", codes, scales, "int4" if bits == 4 else "int8", zeros
        )

    def codes_key(self, keys: Sequence[str]) -> str:
        return "qweight"

    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        return _words(parts.codes.T, self.bits, dtype).T.contiguous()


class Awq(Layout):
    suffixes = "qweight", "qzeros", "scales"
    marks = "qweight", "qzeros"

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.bits = _stated(config, "AWQ", "bits", "w_bit")
        self.size = _stated(config, "AWQ", "group_size", "q_group_size")
        stated = {
            str(config[key]).lower()
            for key in ("version", "format", "checkpoint_format")
            if config.get(key)
        }
        self.versions = stated | ({"llm-awq"} if config.get("backend") == "llm-awq" else set())

    def read(self, matrix: Matrix) -> tuple[Parts, Tensor | None]:
        if others := self.versions - {"gemm"}:
            raise matrix.refusal("qweight", f"is in AWQ's layout {min(others)}; Tegula reads gemm")
        if self.bits != 4:
            raise matrix.refusal("qweight", f"has codes of {self.bits} bits; AWQ's have 4")

        def outputs(key: str, rows: int) -> Tensor:
            words = matrix.get(key, _WORDS, [rows, _word_count(matrix.n, 4)])
            fields = _fields(words, 4, 8 * words.shape[1]).unflatten(-1, (-1, 8))
            return fields[..., _AWQ_FIELDS].flatten(-2)[:, : matrix.n]

        groups = matrix.groups(self.size)
        codes, scales = (
            outputs("qweight", matrix.k),
            matrix.get("scales", _FLOATS, [groups, matrix.n]),
        )
        return _in_groups(matrix, self.size, "", codes, scales, "int4", outputs("qzeros", groups))

    def codes_key(self, keys: Sequence[str]) -> str:
        return "qweight"

    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        codes = torch.nn.functional.pad(parts.codes, (0, -parts.codes.shape[1] % 8))
        outputs = [_AWQ_FIELDS.index(field) for field in range(8)]
        return _words(codes.unflatten(-1, (-1, 8))[..., outputs].flatten(-2), 4, dtype)


def _spread(
    matrix: Matrix, key: str, types: Sequence[torch.dtype], lines: int, size: int
) -> Tensor:
    """A tensor with an element for so many outputs and inputs, or for all if 0, as groups x N."""
    rows, groups = -(-matrix.n // lines) if lines else 1, matrix.groups(size)
    shapes = [
        [rows, groups],
        *([[rows]] if groups == 1 else []),
        *([[]] if rows * groups == 1 else []),
    ]
    tensor = matrix.get(key, types, *shapes).reshape(rows, groups)
    if tensor.is_floating_point() and tensor.itemsize == 1:
        tensor = tensor.float()
    return tensor.repeat_interleave(lines or matrix.n, 0)[: matrix.n].T


class CompressedTensors(Layout):
    suffixes = (
        "weight",
        "weight_packed",
        "weight_scale",
        "weight_shape",
        "weight_zero_point",
        "weight_g_idx",
        "weight_global_scale",
    )
    marks = "weight_packed", "weight_scale"
    _formats = (
        "pack-quantized",
        "int-quantized",
        "float-quantized",
        "naive-quantized",
        "nvfp4-pack-quantized",
        "mxfp4-pack-quantized",
        "mixed-precision",
    )

    def __init__(self, config: Mapping[str, Any]) -> None:
        groups = _stated(config, "compressed-tensors", "config_groups").values()
        with_weights = [group for group in groups if group.get("weights")]
        self.scheme = with_weights[0]["weights"] if len(with_weights) == 1 else None
        self.schemes = {
            target: group["weights"]
            for group in with_weights
            for target in group.get("targets", ())
        }
        stated = {config.get("format"), *(group.get("format") for group in groups)}
        self.unknown = sorted(f"the format {name}" for name in stated - {None, *self._formats})
        if (config.get("sparsity_config") or {}).get("format", "dense") != "dense":
            self.unknown.append("a sparse format")
        if config.get("transform_config"):
            self.unknown.append("a rotated basis")

    def of_layer(self, names: Sequence[str], kind: type) -> Layout:
        # The makers' order: a layer's name, then a pattern that it matches, then its class.
        targets, classes = sorted(self.schemes), [base.__name__ for base in kind.__mro__]
        patterns = [target for target in targets if target.startswith("re:")]
        matches = [
            *(target for target in targets if target in names),
            *(one for one in patterns if any(re.match(one[3:], name) for name in names)),
            *(target for target in targets if target in classes),
        ]
        layout = copy.copy(self)
        layout.scheme, layout.schemes = self.schemes[matches[0]] if matches else self.scheme, {}
        return layout

    def read(self, matrix: Matrix) -> tuple[Parts, Tensor | None]:
        scheme, key, k, n = self.scheme, self.codes_key([*matrix.tensors]), matrix.k, matrix.n
        if self.unknown:
            raise matrix.refusal(key, f"is in {self.unknown[0]}, which Tegula does not read")
        if scheme is None:
            raise matrix.refusal(key, "is quantised, but no group of the configuration targets it")
        kind, bits, strategy = (
            scheme.get("type", "int"),
            scheme.get("num_bits", 8),
            scheme.get("strategy"),
        )
        if bits not in (4, 8):
            raise matrix.refusal(key, f"has codes of {bits} bits; Tegula takes 4 and 8")
        if "weight_shape" in matrix.tensors and matrix.tensors["weight_shape"].tolist() != [n, k]:
            raise matrix.refusal(
                "weight_shape",
                f"is {matrix.tensors['weight_shape'].tolist()}, but the layer's is {[n, k]}",
            )
        lines, size = (0 if strategy == "tensor" else 1), max(scheme.get("group_size") or 0, 0)
        if strategy == "block":
            lines, size = scheme["block_structure"]
        if kind == "float" and bits == 4:
            return self._read_fp4(matrix, size), None
        scales = _spread(matrix, "weight_scale", _FLOATS, lines, size)
        if kind == "float":
            codes = matrix.get(key, [torch.float8_e4m3fn], [n, k]).view(torch.uint8)
            return _in_groups(matrix, size, "weight_g_idx", codes.T, scales, "e4m3", None)

        def unsigned(signed: Tensor) -> Tensor:
            return signed.view(torch.uint8) + 2 ** (bits - 1)

        if key == "weight":
            codes = unsigned(matrix.get(key, [torch.int8], [n, k]))
        else:
            codes = _fields(matrix.get(key, _WORDS, [n, _word_count(k, bits)]), bits, k)
        zeros = None
        if (
            stored := matrix.tensors.get("weight_zero_point")
        ) is not None and stored.dtype is torch.int8:
            zeros = unsigned(_spread(matrix, "weight_zero_point", [torch.int8], lines, size))
        elif stored is not None or not scheme.get("symmetric", True):
            words = matrix.get("weight_zero_point", _WORDS, [_word_count(n, bits), len(scales)])
            zeros = _fields(words.T, bits, n)
        if scheme.get("actorder") in ("group", "dynamic", True):
            matrix.get("weight_g_idx", _INTEGERS, [k])
        return _in_groups(
            matrix, size, "weight_g_idx", codes.T, scales, "int4" if bits == 4 else "int8", zeros
        )

    @staticmethod
    def _read_fp4(matrix: Matrix, size: int) -> Parts:
        codes = _fields(
            matrix.get("weight_packed", _BYTES, [matrix.n, -(-matrix.k // 2)]), 4, matrix.k
        ).T
        shape = [matrix.n, matrix.groups(size)]
        if size == 32:
            return Parts(codes, matrix.get("weight_scale", _BYTES, shape).T, "mxfp4")
        if size != 16:
            raise matrix.refusal(
                "weight_packed", f"is FP4 in groups of {size}; Tegula takes 16 and 32"
            )
        scales = matrix.get("weight_scale", [torch.float8_e4m3fn], shape).view(torch.uint8).T
        divisor = matrix.get("weight_global_scale", _FLOATS, [1], [])
        if not bool(divisor.isfinite() & (divisor != 0)):
            raise matrix.refusal("weight_global_scale", f"is {float(divisor)}, and cannot divide")
        return Parts(codes, scales, "nvfp4", None, 1 / divisor.float().reshape(1, 1))

    def codes_key(self, keys: Sequence[str]) -> str:
        return "weight" if "weight" in keys else "weight_packed"

    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        codes, bits = parts.codes.T.contiguous(), _bits_of(parts.format)
        if dtype is torch.int8:
            codes = codes - 2 ** (bits - 1)
        return _words(codes, bits, dtype) if dtype in _WORDS + _BYTES else codes.view(dtype)


class BlockFp8(Layout):
    """That of DeepSeek's and Qwen's own FP8 checkpoints."""

    suffixes = "weight", "weight_scale_inv"
    marks = ("weight_scale_inv",)

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.lines, self.size = _stated(config, "FP8", "weight_block_size")

    def read(self, matrix: Matrix) -> tuple[Parts, Tensor | None]:
        codes = matrix.get("weight", [torch.float8_e4m3fn], [matrix.n, matrix.k]).view(torch.uint8)
        types = *_FLOATS, torch.float8_e8m0fnu
        scales = _spread(matrix, "weight_scale_inv", types, self.lines, self.size)
        return _in_groups(matrix, self.size, "", codes.T, scales, "e4m3", None)

    def codes_key(self, keys: Sequence[str]) -> str:
        return "weight"

    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        codes: Tensor = parts.codes.T.contiguous().view(dtype)
        return codes


class GptOss(Layout):
    """One expert's part of a stack."""

    suffixes = marks = "blocks", "scales"

    def __init__(self, config: Mapping[str, Any]) -> None:
        pass

    def read(self, matrix: Matrix) -> tuple[Parts, None]:
        shape = [matrix.n, matrix.groups(32)]
        codes = _fields(matrix.get("blocks", _BYTES, [*shape, 16]).flatten(-2), 4, matrix.k)
        return Parts(codes.T, matrix.get("scales", _BYTES, shape).T, "mxfp4"), None

    def codes_key(self, keys: Sequence[str]) -> str:
        return "blocks"

    def write_codes(self, parts: Parts, dtype: torch.dtype) -> Tensor:
        codes = torch.nn.functional.pad(parts.codes.T, (0, -len(parts.codes) % 32))
        return _words(codes, 4, dtype).unflatten(-1, (-1, 16))


_BY_METHOD: dict[str, Any] = {
    "gptq": Gptq,
    "awq": Awq,
    "compressed-tensors": CompressedTensors,
    "fp8": BlockFp8,
    "mxfp4": GptOss,
}


MARKS = tuple(mark for layout in _BY_METHOD.values() for mark in layout.marks)
_COUNTS = "bits", "w_bit", "group_size", "q_group_size"
_SWITCHES = "sym", "desc_act", "static_groups"


def layout_of(config: Mapping[str, Any]) -> Layout:
    """For a checkpoint's `quantization_config`."""
    method = config.get("quant_method")
    if method not in _BY_METHOD:
        raise ValueError(
            f"the checkpoint's quant_method is {method!r}; Tegula reads {', '.join(_BY_METHOD)}."
        )
    for key, value in config.items():
        if value is not None and key in _COUNTS + _SWITCHES and not isinstance(value, int):
            rule = "an integer" if key in _COUNTS else "true or false"
            raise ValueError(
                f"the checkpoint's {key} is {value!r}; it must be {rule}, without quotes."
            )
    layout: Layout = _BY_METHOD[method](config)
    return layout
