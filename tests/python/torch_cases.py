"""What the PyTorch tests share. Importing it skips them where PyTorch is absent."""

import importlib
import os
from functools import partial

import pytest
from cases import integers

torch = pytest.importorskip("torch")
# An earlier test's graph that is collected during a capture would invalidate it.
importlib.import_module("torch.compiler.config").force_cudagraph_gc = True
# So would another framework's thread in this process, which now and then waits for its streams.
# The tests that start a process of their own capture in the global mode.
capture = partial(torch.cuda.graph, capture_error_mode="thread_local")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])

BACKENDS = {"cpu": "aot_eager", "cuda": "inductor"}


def tensor(*shape, device="cpu", dtype=torch.float16, seed=0):
    return torch.tensor(integers(*shape, seed=seed)).to(device, dtype)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def small_model(device="cpu", dtype=torch.float16):
    """Its weights are -1, 0 and 1, so every sum, forward and backward, is exact."""
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 8))
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = tensor(*parameter.shape, device=device, dtype=dtype, seed=seed).sign()
    return model


def results(model, x, run=None):
    x = x.clone().requires_grad_()
    y = (model if run is None else run)(x)
    model.zero_grad()
    y.backward(torch.ones_like(y))
    return y, tuple(leaf.grad for leaf in (x, *model.parameters()))


def give_tegula_all(monkeypatch):
    """Small models and the CPU are left to PyTorch, so a test would compare stock with stock."""
    monkeypatch.setattr("tegula._torch_speed.objection", lambda *_: None)
    monkeypatch.setattr("tegula._torch_speed.is_bound_by_host", lambda *_: False)
    monkeypatch.setattr("tegula._torch_speed.is_padded", lambda _: False)
    monkeypatch.setattr("tegula._torch_speed.SHORTEST_PRODUCT_US", 0)
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)


def _run_rank(rank, check, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    give_tegula_all(pytest.MonkeyPatch())
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    check(rank)
    torch.distributed.destroy_process_group()
    # A thread of gloo's aborts the process if it frees a tensor while Python is shutting down.
    os._exit(0)


def on_two_ranks(check, folder):
    torch.multiprocessing.spawn(_run_rank, (check, folder / "store"), nprocs=2)


def runs_on_tegula(y):
    nodes = [y.grad_fn]
    for node in nodes:
        nodes += [following for following, _ in node.next_functions if following is not None]
    return any("tegula" in node.name() for node in nodes)


def pytorchs_products(call):
    """The names of the products that PyTorch's own operators are asked for."""
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        call()
    products = "aten::mm", "aten::addmm", "aten::bmm"
    # Under autocast, Tegula asks for an empty one, by which it follows PyTorch's cache of casts.
    events = [event for event in profile.function_events if event.name in products]
    return [event.name for event in events if [0, 0] not in event.input_shapes]
