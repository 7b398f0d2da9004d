"""Compiles kernels on a thread of its own, for callers that can do without them meanwhile."""

import os
import threading
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from tegula import _native

_NICENESS = 10  # the program's own threads come first


class SmallKernel(NamedTuple):
    """One that is no product's, and so is compiled alone."""

    load: Callable[[], object]


Wanted = _native.Product | SmallKernel


class BackgroundCompiler:
    """The caller names each product by a key, which is cheaper to look up than its kernels."""

    def __init__(self) -> None:
        self._start_afresh()
        # A child has no copy of the thread, so it must ask again for what was pending.
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        # Those that wait, are being compiled, or have failed.
        self.unavailable: set[Hashable] = set()
        self.failure: str | None = None
        self._waiting: dict[Hashable, Wanted] = {}
        self._compiled: set[Hashable] = set()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def submit(self, key: Hashable, product: Wanted) -> None:
        with self._lock:
            self.unavailable.add(key)
            self._waiting[key] = product
            if self._thread is None:
                # No daemon: a compiler crashes if the process is torn down under it.
                thread = threading.Thread(target=self._work, name="tegula", daemon=False)
                with suppress(RuntimeError):  # Python is ending, or may start no more threads
                    thread.start()
                    self._thread = thread

    def is_busy(self) -> bool:
        return self._thread is not None

    def wait(self) -> None:
        while thread := self._thread:
            thread.join()

    def _work(self) -> None:
        with suppress(OSError):
            os.nice(_NICENESS)  # on Linux, of this thread and of those that it starts
        while batch := self._next_batch():
            # A key that comes a second time shows that the disk cache did not serve it.
            new = {
                key: product
                for key, product in batch.items()
                if key not in self._compiled and not isinstance(product, SmallKernel)
            }
            # If this fails, one of them may be to blame, or there may be no folder to write to.
            with suppress(Exception):
                _compile_together(list(new.values()))
                self._compiled.update(new)
                self.unavailable.difference_update(new)
                batch = {key: product for key, product in batch.items() if key not in new}
            for key, product in batch.items():
                self._compile_into_memory(key, product)

    def _next_batch(self) -> dict[Hashable, Wanted]:
        with self._lock:
            batch, self._waiting = self._waiting, {}
            if _is_exiting() or not batch:
                self._thread = None
                return {}
            return batch

    def _compile_into_memory(self, key: Hashable, product: Wanted) -> None:
        if _is_exiting():
            return
        try:
            product.load()
            self.unavailable.discard(key)
        except Exception as error:
            is_first, self.failure = self.failure is None, str(error)
            if is_first:
                with suppress(Warning):  # one that is made an error has no caller to reach
                    warnings.warn(f"Tegula cannot compile a kernel: {error}", stacklevel=1)


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def _compile_together(products: list[_native.Product]) -> None:
    """Uses all cores, and at exit starts no further kernel."""
    stop = _native.Stop()
    _native.warm(products, "", "", lambda *_: stop.request() if _is_exiting() else None, stop)


compiler = BackgroundCompiler()
