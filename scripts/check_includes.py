#!/usr/bin/env python3
"""Checks that each layer includes only the layers above it, and that public headers stand alone."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

DEVICE = "include/tegula/device/"
PUBLIC = "include/tegula/"

# From the bottom of the design to its top. A file belongs to the first layer that contains it.
LAYERS = [
    *(f"{DEVICE}{name}/" for name in ("core", "arch", "fragment", "pipeline", "tile", "kernels")),
    PUBLIC,
    *(f"src/{name}/" for name in ("base", "plan", "runtime", "backends", "ops", "tune", "c")),
    "tools/",
    "cli/",
]

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
# Only a CUDA compiler sees these. The header stands in for <mma.h>, which brings them.
VENDOR_INCLUDES = {(f"{PUBLIC}wmma.hpp", header) for header in ("cuda_bf16.h", "cuda_fp16.h")}
STANDARD_HEADER = re.compile(r"[a-z_]+")


def layer_of(path: str) -> int | None:
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def resolve(root: Path, source: str, header: str) -> str | None:
    """The header's path in the repository, or None if it is someone else's."""
    for folder in (root / "include", root / "src", root, (root / source).parent):
        if (folder / header).is_file():
            return (folder / header).resolve().relative_to(root).as_posix()
    return None


def objection(root: Path, source: str, header: str) -> str | None:
    own = layer_of(source)
    if own is None:
        return "this folder is in no layer"
    target = resolve(root, source, header)
    if target is not None:
        other = layer_of(target)
        return f"{LAYERS[own]} may not depend on it" if other is None or other > own else None
    if source.startswith(DEVICE):
        return "device headers include nothing outside Tegula"
    if (source, header) in VENDOR_INCLUDES:
        return None
    if source.startswith(PUBLIC) and not STANDARD_HEADER.fullmatch(header):
        return "public headers include only Tegula and the standard library"
    return None


def problems(root: Path) -> Iterator[str]:
    for folder in ("include", "src", "tools", "cli"):
        for path in sorted((root / folder).rglob("*.[ch]pp")):
            source = path.relative_to(root).as_posix()
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if (match := INCLUDE.match(line)) and (why := objection(root, source, match[1])):
                    yield f"{source}:{number}: {match[1]}: {why}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).resolve().parent.parent)) or 0)
