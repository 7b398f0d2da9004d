"""Whose memory a product uses, and how much."""

import gc

import numpy as np
import pytest
import tegula
from cases import framework, integers
from torch_cases import assert_equal, capture, needs_gpu, on_each_device, tensor, torch

import tegula.torch  # isort: skip

MIB = 1 << 20


def ones(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, device="cuda", dtype=dtype)


def used_outside_pytorch():
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def leave_free(size):
    torch.cuda.empty_cache()
    return torch.empty(torch.cuda.mem_get_info()[0] - size, dtype=torch.uint8, device="cuda")


@pytest.fixture(autouse=True)
def empty_cache():
    yield
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


@needs_gpu
def test_runs_while_pytorch_caches_the_whole_card():
    a, b = ones(8192, 50257), ones(50257, 768)
    leave_free(4 * MIB)
    y = tegula.matmul(a, b, out_dtype="float32", alpha=2, activation="relu").cpu()
    assert (y == 100514).all()


@needs_gpu
@pytest.mark.parametrize("free", [1024 * MIB, 48 * MIB])
def test_a_huge_unaligned_operand_needs_little_or_nothing(free):
    a, b, out = ones(60000, 50257), ones(50257, 768), ones(60000, 768, dtype=torch.float32)
    a[-1] = 2
    taken = leave_free(free)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    tegula.matmul(a, b, out=out)
    assert torch.cuda.max_memory_allocated() - before <= 256 * MIB
    del taken
    assert (out[:-1] == 50257).all() and (out[-1] == 100514).all()


@needs_gpu
def test_a_lack_of_memory_is_pytorchs_error():
    a, b, out = ones(8192, 8191), ones(8191, 768), ones(8192, 768)
    taken = leave_free(48 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        tegula.matmul(a, b, out=out, batch_invariant=True)
    del taken


@needs_gpu
def test_nothing_stays_after_a_backward_pass(all_on_tegula):
    layer = tegula.torch.patch(torch.nn.Linear(768, 50257).to("cuda", torch.bfloat16))
    x = ones(32768, 768).requires_grad_()
    layer(x[:256]).sum().backward()
    before = used_outside_pytorch()
    y = layer(x)
    y.backward(torch.ones_like(y))
    assert used_outside_pytorch() - before <= 8 * MIB  # the kernels' code


@needs_gpu
def test_graphs_in_one_pool_share_their_workspace():
    x, w = ones(1024, 8191), ones(8192, 8191)
    rows = range(288, 1025, 32)
    tegula.warm([(x[:m], w.T) for m in rows])
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    pool, graphs = torch.cuda.graph_pool_handle(), []
    for m in rows:
        graphs.append(torch.cuda.CUDAGraph())
        with capture(graphs[-1], pool=pool):
            y = tegula.matmul(x[:m], w.T)
        if len(graphs) == 1:  # by now the driver has what it keeps for graphs
            graphs[0].replay()
            assert (y == 8192).all()  # 8191, rounded
            outside = used_outside_pytorch()
    graphs[-1].replay()
    assert (y == 8192).all()
    assert torch.cuda.memory_reserved() - before <= (122 + 256) * MIB
    del graphs, y
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() - before <= 2 * MIB
    assert used_outside_pytorch() - outside <= 32 * MIB


def shapes_made_by(work, names):
    with torch.profiler.profile(record_shapes=True, profile_memory=True) as profile:
        work()
    return [event for event in profile.events() if event.name in names]


@on_each_device
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((64, 32), (24, 32, 1)), ((24, 2, 32), (1, 32, 64)), ((3, 1, 64, 32), (1, 8, 32, 2))],
)
def test_a_broadcast_operand_gets_one_product_for_its_gradient(device, a_shape, b_shape):
    a = tensor(*a_shape, device=device, dtype=torch.float32).requires_grad_()
    b = tensor(*b_shape, device=device, dtype=torch.float32, seed=1).requires_grad_()
    y = tegula.torch.matmul(a, b)
    grad = tensor(*y.shape, device=device, dtype=torch.float32, seed=2)
    assert not shapes_made_by(lambda: y.backward(grad), ["aten::sum"])
    assert_equal((a.grad, b.grad), torch.autograd.grad(a @ b, (a, b), grad))


def test_planning_allocates_nothing_and_takes_meta_tensors(tmp_path):
    x, w = torch.empty(1 << 22, 4096, device="meta"), torch.empty(4096, 1 << 20, device="meta")
    assert "1x4194304x1048576x4096" in tegula.explain(x, w)
    # A result of this size could not be allocated.
    row = np.broadcast_to(np.ones(64, "float16"), (1 << 22, 64))
    assert "4194304x4194304" in tegula.explain(row, row.T)
    real = torch.empty(64, 64, dtype=torch.float16)
    try:
        counts = [
            tegula.warm([(a[:m], real) for m in (1, 64)], arch="a100", folder=tmp_path)
            for a in (real, real.to("meta"))
        ]
    except RuntimeError as error:
        pytest.skip(str(error))
    assert counts[0] == counts[1] == len(list(tmp_path.iterdir())) > 0


@on_each_device
def test_autocast_casts_a_weight_once_in_each_region(device, all_on_tegula):
    layer = tegula.torch.patch(torch.nn.Linear(16, 16, bias=False).to(device))
    x = torch.ones(4, 16, device=device, dtype=torch.bfloat16, requires_grad=True)

    def use():
        with torch.autocast(device, torch.bfloat16):
            return [layer(x) for _ in range(100)]

    for value in (1, 2):
        layer.weight.data.fill_(value)  # which leaves its version as it is
        casts = shapes_made_by(use, ["aten::_to_copy"])
        assert sum(event.input_shapes[0] == [16, 16] for event in casts) == 1
        assert (use()[-1] == 16 * value).all()


def test_numpy_arrays_in_managed_memory_are_written_on_return():
    framework("cupy")
    import cupy

    memory = cupy.cuda.malloc_managed(2 * 64 * 64 * 4)
    a, out = np.from_dlpack(cupy.ndarray((2, 64, 64), "float32", memory), device="cpu", copy=False)
    a[...], out[...] = integers(64, 64), 0
    torch.cuda._sleep(200_000_000)
    tegula.matmul(a, a, out=out)
    np.testing.assert_array_equal(out, a @ a)
