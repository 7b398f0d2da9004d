"""Registers the backend of expert layers with transformers, whichever is imported first."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

BACKEND = "tegula"
_MODULE = "transformers.integrations.moe"


def _forward(*arguments: Any, **keywords: Any) -> Any:
    from tegula._experts import forward

    return forward(*arguments, **keywords)


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        module.ExpertsInterface.register(BACKEND, _forward)


class _Finder(importlib.abc.MetaPathFinder):
    """To import that module here would cost every user seconds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def register() -> None:
    if _MODULE in sys.modules:
        sys.modules[_MODULE].ExpertsInterface.register(BACKEND, _forward)
    else:
        sys.meta_path.insert(0, _Finder())
