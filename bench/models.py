"""Races whole models against their patched twins, and shows how much of the work Tegula ran.

The two share their weights, and take turns. Times and ratios are medians over the rounds, and a
ratio above 1 is a gain. The models have real widths and random weights, and most have few layers.

    error     the standard error of the ratio. A busy host makes it large.
    products  Tegula's share of the multiply-adds in mm, addmm, bmm and grouped_mm. It leaves out
              what a CUDA graph replays.
    GPU time  the share of the patched model's kernel time that went to Tegula's kernels.
    apart     the norm of the difference between the two results, over that of the stock one.
"""

import argparse
import json
import multiprocessing
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import torch
import transformers
from tegula import _torch_speed
from whole_models import settings
from whole_models.races import Row
from whole_models.settings import DEVICE
from whole_models.workloads import WORKLOADS


def line(name: str, *cells: str) -> str:
    return f"{name:<64}" + "".join(f"{cell:>11}" for cell in cells)


def show(row: Row) -> None:
    def cell(key: str, form: str) -> str:
        return "-" if row.get(key) is None else format(row[key], form)

    times = cell("stock_ms", ".4g"), cell("patched_ms", ".4g"), cell("ratio", ".2f")
    shares = cell("products", ".0%"), cell("gpu_time", ".0%")
    cells = *times, cell("error", ".1%"), *shares, cell("apart", ".1e")
    print(f"{line(row['name'], *cells)}  {row.get('note', '')}".rstrip(), flush=True)


def run_here(workload: str, options: argparse.Namespace, parent: Connection) -> None:
    """It prepares beside the others, and measures when the parent says that they stand still."""
    settings.is_tiny = options.tiny
    _torch_speed.SHORTEST_PRODUCT_US = options.shortest_product_us
    transformers.logging.set_verbosity_error()
    for case in WORKLOADS[workload]():
        row = {"workload": workload, **case.prepare()}
        parent.send(None)
        parent.recv()
        parent.send(row | case.measure())
        parent.recv()


class Child:
    """A process for one workload, so that none inherits kernels or settings."""

    def __init__(self, workload: str, options: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.workload, (self.pipe, other) = workload, context.Pipe()
        self.process = context.Process(target=run_here, args=(workload, options, other))
        self.process.start()
        other.close()

    def is_ready(self) -> bool:
        """Waits until it has prepared its next case, or has ended."""
        with suppress(EOFError):
            self.pipe.recv()
            return True
        self.process.join()
        return False

    def measure(self, json_path: str | None) -> None:
        with suppress(EOFError):
            self.pipe.send(None)
            show(row := self.pipe.recv())
            if json_path:
                with open(json_path, "a") as file:
                    file.write(json.dumps(row) + "\n")

    def go_on(self) -> None:
        with suppress(BrokenPipeError):
            self.pipe.send(None)


def run_apart(workloads: list[str], options: argparse.Namespace) -> list[str]:
    """Returns those that failed."""
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} and transformers {transformers.__version__} on {card}")
    headings = "stock ms", "patched ms", "ratio", "error", "products", "GPU time", "apart"
    print(line("", *headings), flush=True)
    started: list[Child] = []
    running: list[Child] = []
    while running or len(started) < len(workloads):
        new = workloads[len(started) :][: options.jobs - len(running)]
        children = [Child(name, options) for name in new]
        started += children
        running = [child for child in running + children if child.is_ready()]
        for child in running:
            child.measure(options.json)
        for child in running:
            child.go_on()
    return [child.workload for child in started if child.process.exitcode != 0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ", ".join(WORKLOADS)
    parser.add_argument("workloads", nargs="*", help=f"by default all: {names}")
    parser.add_argument("--tiny", action="store_true", help="toy sizes, to check this program")
    parser.add_argument("--jobs", type=int, default=1, help="workloads that prepare at once")
    parser.add_argument("--json", help="a file to which each row is added as a line")
    parser.add_argument(
        "--shortest-product-us",
        type=int,
        default=_torch_speed.SHORTEST_PRODUCT_US,
        help="tries another threshold below which patch leaves a product to PyTorch",
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}; there are {names}")
    if options.jobs < 1:
        parser.error(f"--jobs is {options.jobs}; it must be at least 1")
    if failed := run_apart(options.workloads or list(WORKLOADS), options):
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
