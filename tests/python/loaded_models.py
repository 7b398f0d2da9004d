"""Holds a model from a quantised checkpoint to the floats that the checkpoint stands for."""

from functools import partial

import checkpoints
from checkpoints import tiny_model, transformers
from torch_cases import assert_equal, torch

import tegula.torch  # isort: skip

TOKENS = torch.arange(3, 23).view(2, 10)


def written(folder, layout, kind="llama"):
    tiny_model(kind).save_pretrained(folder / "stock")
    return checkpoints.write(folder / "stock", folder, *layout())


def logits(model, tokens=TOKENS):
    with torch.no_grad():
        return model(tokens.to(model.device)).logits.double().cpu()


def assert_within_rounding(model, floats, tokens=TOKENS):
    """No further from the exact logits than the stock model's own rounding takes it."""
    load = partial(transformers.AutoModelForCausalLM.from_pretrained, floats)
    exact = logits(load(dtype=torch.float32), tokens)
    stock = logits(load(dtype=model.dtype).to(model.device), tokens)
    assert (logits(model, tokens) - exact).norm() <= 1.5 * (
        stock - exact
    ).norm() + 1e-6 * exact.norm()


def assert_saved_as_loaded(model, packed, folder):
    model.save_pretrained(folder)
    before, after = checkpoints.load(packed), checkpoints.load(folder)
    assert before.keys() == after.keys()
    for name, stored in before.items():
        assert after[name].dtype == stored.dtype, name
        assert (
            after[name].flatten().view(torch.uint8).equal(stored.flatten().view(torch.uint8))
        ), name
    assert_equal(logits(tegula.torch.from_pretrained(folder, device=model.device)), logits(model))
